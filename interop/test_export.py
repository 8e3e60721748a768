"""Directories that export writes, read by Spark, DuckDB and Polars."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop.harness import telemetry
from interop.harness.nilas import Nilas
from interop.harness.rows import assert_same_rows

ODD = [
    *("plain", "New York", " x ", "a/b", "..", "../../up", "/root", "a\\b", "a=b", "50%", "%2F", "a+b", "a:b", "#?*"),
    *("[x]{y}^", '"it\'s"', "<|>", "tab\there", "line\nbreak", "é語😀", "_x", ".x", "x.", "NULL", "null", "\\N"),
    *("__HIVE_DEFAULT_PARTITION__", "__DEFAULT_PARTITION__", None),
]


def by_id(rows):
    return sorted((tuple(row) for row in rows), key=lambda row: row[0])


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_odd_partition_values_read_back(nilas, spark, duck, kind):
    want = [(i, f"row {i}", value) for i, value in enumerate(ODD)]
    nilas.ingest("db.t", pa.table(list(zip(*want, strict=True)), names=["id", "note", "k"]))
    out = nilas.directory / "deep" / "out"
    report = nilas.json("export", "db.t", out, "--partition-by", "k", "--output-format", kind)
    assert (report["rows"], report["partitions"]) == (len(ODD), len(ODD))
    files = [file for file in out.parent.rglob("*") if file.is_file()]
    assert [file.parent.parent for file in files] == [out] * len(ODD)

    reader = spark.read.format({"jsonl": "json"}.get(kind, kind)).options(header=True, inferSchema=True)
    assert by_id(reader.load(str(out)).select("id", "note", "k").collect()) == want
    assert by_id(duck.execute(f"SELECT id, note, k FROM '{out}/*/*.{kind}'").fetchall()) == want
    assert by_id(row.values() for row in nilas.scan(out).to_pylist()) == want
    if kind == "parquet":  # Polars takes columns from directories for no text format.
        # It also undoes escapes before it looks for Hive's word for null, so no name can give it that text.
        want = [(i, note, None if k == "__HIVE_DEFAULT_PARTITION__" else k) for i, note, k in want]
        assert by_id(pl.scan_parquet(out).collect().rows()) == want


def test_the_empty_string_reads_back_where_the_files_keep_its_column(nilas, spark, duck):
    want, out = [(1, ""), (2, None), (3, "''")], nilas.directory / "out"
    nilas.ingest("db.t", pa.table(list(zip(*want, strict=True)), names=["id", "k"]))
    assert "k as k_dir" in nilas.run("export", "db.t", out, "--partition-by", "k", code=1).stderr
    nilas.run("export", "db.t", out, "--partition-by", "k as k_dir")
    assert by_id(spark.read.parquet(str(out)).select("id", "k").collect()) == want
    assert by_id(duck.execute(f"SELECT id, k FROM '{out}/*/*.parquet'").fetchall()) == want
    assert by_id(pl.scan_parquet(out).select("id", "k").collect().rows()) == want


def test_typed_partition_values_read_back(nilas, spark, duck):
    times = [datetime(2026, 1, 2, 3, 4, 5, 678901), datetime(1969, 12, 31, 23, 59, 59), None]
    keys = {
        "n": ("bigint", pl.Int64, [-(2**63), 7, None]),
        "flag": ("boolean", pl.Boolean, [True, False, None]),
        "x": ("double", pl.Float64, [1e-7, float("-inf"), None]),
        "price": ("decimal(9,2)", pl.Decimal(9, 2), [Decimal("-0.05"), Decimal("1234567.00"), None]),
        "d": ("date", pl.Date, [date(2026, 1, 2), date(1, 1, 1), None]),
        "clock": ("timestamp_ntz", pl.Datetime("us"), times),
        "instant": ("timestamp", pl.Datetime("us", "UTC"), [time and time.replace(tzinfo=UTC) for time in times]),
    }
    rows = pa.table({"id": [1, 2, 3], **{name: values for name, (_, _, values) in keys.items()}})
    nilas.ingest("db.t", rows)
    out = nilas.directory / "out"
    nilas.run("export", "db.t", out, "--partition-by", ", ".join(keys))

    def check(got):
        assert_same_rows(got.select(rows.column_names).cast(rows.schema), rows)

    columns = ", ".join(f"{name} {kind}" for name, (kind, _, _) in keys.items())
    check(spark.read.schema(f"id bigint, {columns}").parquet(str(out)).toArrow())
    types = {name: kind for name, (kind, _, _) in keys.items()} | {"clock": "timestamp", "instant": "timestamptz"}
    check(duck.sql(f"FROM read_parquet('{out}/**/*.parquet', hive_types = {types})").to_arrow_table())
    schema = {name: kind for name, (_, kind, _) in keys.items()}
    check(pl.scan_parquet(out, hive_partitioning=True, hive_schema=schema).collect().to_arrow())


def test_sparks_small_files_are_merged_and_its_partitions_replaced(nilas, spark, duck):
    small, big = nilas.directory / "small", nilas.directory / "big"
    columns = "id", "timestamp_seconds(id) ts", "array(id, null) ids", "named_struct('s', string(id)) s"
    rows = spark.range(0, 900, numPartitions=4).selectExpr(
        *columns, "element_at(array('a b', 'c/d'), int(id % 2 + 1)) k"
    )
    rows.write.partitionBy("k").parquet(str(small))
    want = by_id(rows.collect())

    report = nilas.json("export", small, big, "--partition-by", "k", "--sort-by", "id desc", "--max-rows-per-file", 200)
    files = sorted(big.glob("k=c%2Fd/*"))
    assert (report["files_added"], [pq.read_metadata(file).num_rows for file in files]) == (6, [200, 200, 50])
    assert [i for file in files for i in pq.read_table(file)["id"].to_pylist()] == list(range(899, 0, -2))
    assert by_id(spark.read.parquet(str(big)).collect()) == want

    report = nilas.json("export", big, small, "--partition-by", "k", "--where", "k = 'c/d'", "--overwrite-partitions")
    assert (report["files_added"], report["files_removed"]) == (1, 4)
    assert duck.execute(f"SELECT count(DISTINCT id), count(*) FROM '{small}/*/*.parquet'").fetchall() == [(900, 900)]


def test_a_merge_copies_pages(nilas, duck):
    small, big = nilas.directory / "small", nilas.directory / "big"
    small.mkdir()
    parts = [telemetry.generate(20_000, seed) for seed in range(4)]
    for i, part in enumerate(parts):
        pq.write_table(part, small / f"{i}.parquet", use_dictionary=["service", "level"])
    report = nilas.json("export", "./small", "./big")
    assert report["io"]["bytes_kept"] > report["bytes"] / 2

    (file,) = big.iterdir()
    want = pa.concat_tables(parts)
    for got in pl.read_parquet(file).to_arrow(), duck.sql(f"FROM '{file}'").to_arrow_table(), pq.read_table(file):
        assert got.cast(want.schema).equals(want)


@pytest.mark.parametrize("cloud", ["s3", "gcs", "azure"])
def test_an_overwrite_in_an_object_store(request, tmp_path, cloud):
    config = request.getfixturevalue(cloud).config()
    nilas, out = Nilas(tmp_path, config), config["warehouse"] + "/out"
    rows = pa.table({"id": range(len(ODD)), "k": ODD})
    nilas.ingest("db.t", rows)
    nilas.run("export", "db.t", out, "--partition-by", "bucket(3, id)", "--output-format", "csv")
    assert nilas.json("export", "db.t", out, "--partition-by", "k", "--overwrite")["files_removed"] == 3
    assert_same_rows(nilas.scan(out), rows)
    assert "holds the source" in nilas.run("export", out, out, "--overwrite", code=1).stderr
    assert "an Iceberg table" in nilas.run("export", out, config["warehouse"] + "/db", "--overwrite", code=1).stderr
