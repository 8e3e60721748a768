"""Writing to tables of format version 3: row ids, defaults and nanoseconds."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions as ice

from interop.harness import checks
from interop.harness.rows import assert_same_rows
from interop.harness.spark import java_table


def test_row_ids_are_unique_and_last_from_an_upgrade_on(nilas, spark, tmp_path):
    def ids(first):
        return pa.table({"id": range(first, first + 10), "part": [0, 1] * 5})

    def lineage():
        rows = spark.sql("SELECT id, _row_id, _last_updated_sequence_number FROM db.t").collect()
        assert len({row[1] for row in rows} - {None}) == len(rows)
        return set(rows)

    merging = "--set=commit.manifest.min-count-to-merge=2"
    nilas.ingest("db.t", ids(0), "--partition-by=part", "--sort-by=id desc", merging)
    nilas.run("alter", "db.t", "--format-version=3")
    nilas.ingest("db.t", ids(10))
    pq.write_table(pa.table({"id": [30], "part": [1]}), tmp_path / "adopted.parquet")
    for step in (
        lambda: spark.sql("INSERT INTO db.t VALUES (20, 0)"),
        lambda: nilas.run("add-files", "db.t", "adopted.parquet"),
        lambda: nilas.run("rewrite-manifests", "db.t"),
        lambda: nilas.run("compact", "db.t"),
        lambda: nilas.ingest("db.t", ids(40)),
        lambda: nilas.run("compact", "db.t", "--rewrite-all"),
    ):
        before = lineage()
        step()
        assert lineage() >= before
    assert len(lineage()) == 32


def test_old_rows_keep_the_initial_default_and_new_ones_get_the_write_default(nilas, spark):
    nilas.ingest("db.t", pa.table({"id": [1, 2]}), "--format-version=3", "--sort-by=id")
    iceberg = spark._jvm.org.apache.iceberg
    string, literal = getattr(iceberg.types, "Types$StringType").get(), iceberg.expressions.Expressions.lit
    java_table(spark, "db.t").updateSchema().addColumn("state", string, literal("old")).commit()
    java_table(spark, "db.t").updateSchema().updateColumnDefault("state", literal("new")).commit()
    nilas.ingest("db.t", pa.table({"id": [3]}))
    nilas.run("ingest", "db.t", "-", stdin="id,state\n4,\n5,given\n")

    want = pa.table({"id": [1, 2, 3, 4, 5], "state": ["old", "old", "new", None, "given"]})
    checks.assert_table_holds(nilas, spark, "db.t", want)
    nilas.run("compact", "db.t")
    checks.assert_table_holds(nilas, spark, "db.t", want)
    checks.assert_files_hold(nilas.data_files("db.t"), want)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_nanoseconds_survive(zone, nilas):
    hour = 3600 * 10**9
    values = [None, -(2**63) + 1, -hour - 1, -1001, -1, 0, 1, 999, hour - 1, hour, 1_510_871_468_000_001_001, 2**63 - 1]
    rows = pa.table({"id": range(len(values)), "ts": pa.array(values, pa.timestamp("ns", zone))})
    for _ in range(2):
        nilas.ingest("db.t", rows, "--format-version=3", "--partition-by=hour(ts), bucket(8, ts)", "--sort-by=ts desc")
    nilas.run("compact", "db.t")

    table, want = nilas.table("db.t"), pa.concat_tables([rows, rows])
    kind = table.schema().find_type("ts")
    assert str(kind) == ("timestamptz_ns" if zone else "timestamp_ns")
    assert_same_rows(table.scan().to_arrow(), want, "PyIceberg")
    assert table.scan(ice.IsNull("ts")).to_arrow()["id"].to_pylist() == [0, 0]
    checks.assert_metrics_true(nilas, "db.t")
    bucket = table.spec().fields[1].transform.transform(kind)
    for task in table.scan().plan_files():
        for row in checks.read_file(task.file.file_path.removeprefix("file://"))["id"].to_pylist():
            v = values[row]
            assert (task.file.partition[0], task.file.partition[1]) == (v and v // hour, bucket(v))
