"""Replicates 100 tables from one file of Debezium's events, with schemas, in 256 MiB and with the default memory.

Each table gets a snapshot, and then as many changes to random rows, of which a tenth delete. The tables commit five
times, and are maintained meanwhile. A single table with the same number of events shows what the hundred cost.
"""

import json
import random
import shutil
from pathlib import Path

import pyarrow.compute as pc

from bench.harness import Bench
from interop.harness.process import Run

EVENTS, TABLES, ROUNDS, BUDGET = 400_000, 100, 5, 256
COLUMNS = {"id": "int64", "customer": "int64", "status": "string", "amount": "double", "note": "string"}


def _generate(directory: Path, events: int, tables: int) -> None:
    """Writes the events, and for each table the count of its rows and the sum of their customers."""
    rng = random.Random(0)
    row = {"type": "struct", "fields": [{"type": t, "optional": n != "id", "field": n} for n, t in COLUMNS.items()]}
    schema = json.dumps({"type": "struct", "fields": [row | {"field": name} for name in ("before", "after")]})
    rows: list[dict[int, int]] = [{} for _ in range(tables)]
    with (directory / "events.jsonl").open("w") as out:
        for n in range(events):
            offset, table = divmod(n, tables)
            snapshot, customer = n < events // 2, rng.randrange(10**6)
            key = offset if snapshot else rng.randrange(events // 2 // tables + 1)
            source = {"connector": "postgresql", "name": "pg", "db": "shop", "schema": "public", "table": f"t{table}"}
            event: dict[str, object] = {"source": source | {"lsn": n + 1, "ts_ms": 1_767_225_600_000 + n}}
            if snapshot or rng.random() < 0.9:
                rows[table][key] = customer
                values = [key, customer, rng.choice(["new", "paid", "sent"]), customer / 100, rng.randbytes(8).hex()]
                event |= {"op": "r" if snapshot else "u", "after": dict(zip(COLUMNS, values, strict=True))}
            else:
                rows[table].pop(key, None)
                event |= {"op": "d", "before": {"id": key}}
            place = f'"topic":"pg.public.t{table}","partition":0,"offset":{offset},"key":{{"id":{key}}}'
            out.write(f'{{{place},"payload":{{"schema":{schema},"payload":{json.dumps(event)}}}}}\n')
    (directory / "sums.json").write_text(json.dumps([[len(table), sum(table.values())] for table in rows]))


def _replicate(bench: Bench, events: int, tables: int, *flags: str) -> Run:
    data = bench.cached(f"replicate-{events}-{tables}", lambda directory: _generate(directory, events, tables))
    nilas = bench.nilas()
    shutil.rmtree(nilas.warehouse, ignore_errors=True)
    done = nilas.run("replicate", "shop", data / "events.jsonl", f"--commit-rows={events // ROUNDS}", *flags)
    catalog, sums = nilas.pyiceberg(), json.loads((data / "sums.json").read_text())
    for table in range(0, tables, 11):
        customers = catalog.load_table(f"shop.t{table}").scan(selected_fields=("customer",)).to_arrow()["customer"]
        if [len(customers), pc.sum(customers, min_count=0).as_py()] != sums[table]:
            raise AssertionError(f"PyIceberg reads other rows in shop.t{table} than its events leave")
    return done


def run(bench: Bench) -> None:
    events, small = TABLES * ROUNDS * bench.scaled(EVENTS // TABLES // ROUNDS), f"--memory={BUDGET}MiB"
    many = bench.record("Nilas", _replicate(bench, events, TABLES))
    tight = bench.record(f"Nilas in {BUDGET} MiB", _replicate(bench, events, TABLES, small))
    one = bench.record("Nilas, one table", _replicate(bench, events, 1))
    bench.figure(f"{events:,} events into {TABLES} tables: records a second", round(events / many.wall), run=many)
    bench.figure(f"the same in {BUDGET} MiB: records a second", round(events / tight.wall), run=tight)
    bench.peak(f"the same in {BUDGET} MiB", tight, at_most=BUDGET)
    bench.figure("as many events into one table: records a second", round(events / one.wall), run=one)
