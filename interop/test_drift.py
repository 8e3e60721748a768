"""A row and its rest, as PyIceberg reads them, give back the record that was sent."""

import json
import random
from decimal import Decimal


def value(rng, depth):
    """Numbers and words that no column changes into another value, in any nesting."""
    match rng.randrange(7 if depth else 5):
        case 0 | 1:
            return rng.randrange(100)
        case 2:
            return rng.choice([0.25, 10**30, None])
        case 3 | 4:
            return rng.choice(["timeout", 'é"\n', True])
        case 5:
            return [value(rng, depth - 1) for _ in range(rng.randrange(1, 3))]
    return {key: value(rng, depth - 1) for key in rng.sample(["n", "s", "l", "new"], rng.randrange(1, 4))}


def overlay(row, rest):
    if isinstance(row, dict) and isinstance(rest, dict):
        return row | {key: overlay(row.get(key), inner) for key, inner in rest.items()}
    return rest


def without_nulls(tree):
    if isinstance(tree, dict):
        return {key: without_nulls(inner) for key, inner in tree.items() if inner is not None}
    return [without_nulls(item) for item in tree] if isinstance(tree, list) else tree


def test_a_row_and_its_rest_are_the_record(nilas):
    rng = random.Random(1)
    sent = [{"id": i} | {key: value(rng, 3) for key in rng.sample(["n", "s", "l", "new"], i % 4)} for i in range(3000)]
    columns = "id long, n long, l list<long>, s struct<n: long, l: list<long>, s: struct<n: long>>"
    nilas.run("create", "db.t", "--schema", columns, "--key", "id")
    nilas.run("upsert", "db.t", "-", "--rest", "rest", "--commit-rows", 1000, stdin="\n".join(map(json.dumps, sent)))

    rows = sorted(nilas.table("db.t").scan().to_arrow().to_pylist(), key=lambda row: row["id"])
    rests = [json.loads(row.pop("rest") or "{}", parse_float=Decimal) for row in rows]
    assert 100 < sum(not rest for rest in rests) < 2900
    assert without_nulls(list(map(overlay, rows, rests))) == without_nulls(sent)
