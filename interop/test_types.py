"""Every primitive type, as a sort key and as a plain column, before and after compaction.

Files have several row groups of small pages, so each filter is answered from manifest bounds, footer statistics
and page indexes. A wrong one loses rows.
"""

import math
from collections import defaultdict
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions as ice

from interop.harness import checks
from interop.harness.rows import assert_same_rows, exact_values
from interop.kinds import KINDS

ROWS, COMMITS = 6000, 3
SMALL = ["page-row-limit=100", "row-group-size-bytes=16384", "dict-size-bytes=2048"]
ORDERS = ["asc nulls first", "desc nulls last", "asc nulls last", "desc nulls first"]


def rank(value):
    """Iceberg's order: -0.0 before 0.0 and NaN last."""
    if isinstance(value, float):
        return (1, 0, 0) if math.isnan(value) else (0, value, math.copysign(1, value))
    return value


def in_order(values, order):
    present = sorted((v for v in values if v is not None), key=rank, reverse="desc" in order)
    nulls = [None] * (len(values) - len(present))
    return nulls + present if "first" in order else present + nulls


def generate(kind, order):
    """Returns rows whose column w holds v's values one step ahead, so that it is clustered without being sorted."""
    rng = Random(kind.name)
    values = [None] * 700 + list(kind.edges) * 20 + [math.nan] * (500 if kind.name in ("float", "double") else 0)
    values = in_order(values + [kind.random(rng) for _ in range(ROWS - len(values))], order)
    rows = pa.table({"id": range(ROWS), "v": kind.array(values), "w": kind.array(values[1234:] + values[:1234])})
    return rows.take(rng.sample(range(ROWS), ROWS))


def filters(kind, rows):
    """Returns (column, operator, value, ids of the matching rows). Engines disagree on NaN, zeros and infinities."""
    ids, cases = rows["id"].to_pylist(), []
    for column in ("v", "w"):
        values = exact_values(rows[column])
        usable = sorted(
            {v for v in values if v is not None and (not isinstance(v, float) or 1e-30 < abs(v) < math.inf)}
        )
        picks = {usable[0], usable[-1], *Random(column).sample(usable, 2)}
        picks |= set(Random(column).sample([edge for edge in kind.edges if edge in usable], 2))
        tests = [("is null", None, lambda v, _: v is None)]
        tests += [("=", pick, lambda v, x: v == x) for pick in sorted(picks)]
        tests += [("<", usable[len(usable) // 2], lambda v, x: v is not None and v < x)]
        if kind.name in ("float", "double"):
            tests += [("is nan", None, lambda v, _: v != v)]
        for op, x, test in tests:
            cases.append((column, op, x, sorted(i for i, v in zip(ids, values, strict=True) if test(v, x))))
    return cases


def by_sql(kind, cases, engine, source, execute):
    selects = []
    for i, (column, op, x, _) in enumerate(cases):
        literal = "" if x is None else kind.sql(x, engine)
        condition = f"isnan({column})" if op == "is nan" else f"{column} {op} {literal}"
        selects.append(f"SELECT {i}, id FROM {source} WHERE {condition}")
    found = defaultdict(list)
    for i, row in execute(" UNION ALL ".join(selects)):
        found[i].append(row)
    return [found[i] for i in range(len(cases))]


def by_pyiceberg(table, cases):
    make = {"is null": ice.IsNull, "is nan": ice.IsNaN, "=": ice.EqualTo, "<": ice.LessThan}
    for column, op, x, _ in cases:
        condition = make[op](column) if x is None else make[op](column, x)
        yield table.scan(condition, selected_fields=("id",)).to_arrow()["id"].to_pylist()


def by_pyarrow(kind, files, cases):
    for column, op, x, _ in cases:
        field, value = pc.field(column), pa.scalar(x, kind.arrow)
        condition = {"is null": field.is_null(), "is nan": field.is_nan(), "=": field == value, "<": field < value}[op]
        yield ds.dataset(files).to_table(["id"], condition)["id"].to_pylist()


@pytest.mark.parametrize(("kind", "order"), [pytest.param(k, ORDERS[i % 4], id=k.name) for i, k in enumerate(KINDS)])
def test_values_order_and_pruning(kind, order, nilas, spark, duck):
    want = generate(kind, order)
    cases = filters(kind, want)
    settings = [f"--set=write.parquet.{setting}" for setting in SMALL]
    columns = f"id long not null, v {kind.name}, w {kind.name}"
    nilas.run("create", "db.t", "--schema", columns, "--sort-by", f"v {order}, id", *settings)
    for start in range(0, ROWS, ROWS // COMMITS):
        nilas.ingest("db.t", want.slice(start, ROWS // COMMITS))

    def check():
        table, files = nilas.table("db.t"), nilas.data_files("db.t")
        assert_same_rows(nilas.scan("db.t"), want, "Nilas")
        assert_same_rows(table.scan().to_arrow(), want, "PyIceberg")
        checks.assert_files_hold(files, want)
        checks.assert_sort_first(nilas, "db.t", ["v", "id"])
        checks.assert_metrics_true(nilas, "db.t")
        for file in files:
            values = exact_values(checks.read_file(file)["v"])
            assert repr(values) == repr(in_order(values, order))

        answers = {"DuckDB": by_sql(kind, cases, "duckdb", f"read_parquet({files})", lambda q: duck.sql(q).fetchall())}
        # Arrow cannot compare UUIDs, Spark has no time type, and its own Parquet reader has no UUID.
        if kind.name != "uuid":
            answers["PyIceberg"] = by_pyiceberg(table, cases)
            answers["pyarrow"] = by_pyarrow(kind, files, cases)
        if kind.name != "time":
            assert_same_rows(spark.table("db.t").toArrow(), want, "Spark")
        if kind.name not in ("time", "uuid"):
            answers["Spark"] = by_sql(kind, cases, "spark", "db.t", lambda q: spark.sql(q).collect())
            # Of these readers, only Spark's own prunes by page index.
            spark.read.parquet(*files).createOrReplaceTempView("files")
            answers["Spark on the files"] = by_sql(kind, cases, "spark", "files", lambda q: spark.sql(q).collect())
        for engine, found in answers.items():
            for (column, op, x, ids), got in zip(cases, found, strict=True):
                assert sorted(got) == ids, f"{engine}: {column} {op} {x!r}"

    check()
    assert nilas.json("compact", "db.t")["files_removed"] == COMMITS
    (merged,) = nilas.data_files("db.t")
    assert pq.ParquetFile(merged).num_row_groups > 1
    check()
