"""Branches that Spark and Nilas share, and statistics files through maintenance."""

import uuid
from pathlib import Path

import pyarrow as pa
import pytest

from interop.harness import spark as spark_peer
from interop.harness.nilas import Nilas, local
from interop.harness.rows import assert_same_rows

STREAM = "--offset-column", "id"


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


def by_pyiceberg(nilas, name, ref="main"):
    table = nilas.table(name)
    return table.scan(snapshot_id=table.refs()[ref].snapshot_id).to_arrow()


@pytest.mark.parametrize("catalog", ["postgres", "rest"])
def test_write_audit_publish_in_other_catalogs(catalog, request, tmp_path):
    server = request.getfixturevalue(catalog)
    nilas = Nilas(tmp_path, server.config(tmp_path / "warehouse") if catalog == "postgres" else server.config())
    name = f"ns{uuid.uuid4().hex}.t"
    nilas.ingest(name, ids(1, 2), "--branch", "audit", *STREAM)
    assert nilas.table(name).current_snapshot() is None
    assert nilas.json("publish", name, "audit")["fast_forward"]

    nilas.ingest(name, ids(2, 3), "--branch", "audit", *STREAM)
    nilas.table(name).append(ids(4), branch="audit")
    nilas.table(name).append(ids(10))
    nilas.run("compact", name, "--rewrite-all")
    nilas.run("expire", name, "--older-than", "0s")
    assert_same_rows(by_pyiceberg(nilas, name, "audit"), ids(1, 2, 3, 4))
    assert not nilas.json("publish", name, "audit")["fast_forward"]
    nilas.run("branch", name, "audit", "--delete")
    assert nilas.ingest(name, ids(1, 2, 3), *STREAM)["rows_skipped"] == 3
    assert_same_rows(by_pyiceberg(nilas, name), ids(1, 2, 3, 4, 10))
    assert list(nilas.table(name).refs()) == ["main"]


def test_branches_shared_with_spark(nilas, spark):
    def by_spark(query):
        return sorted(tuple(row) for row in spark.sql(query).collect())

    nilas.run("create", "db.t", "--schema", "id long", "--format-version", "3")
    nilas.run("branch", "db.t", "audit")
    spark.sql("INSERT INTO db.t.branch_audit VALUES (100)")
    assert nilas.json("publish", "db.t", "audit")["fast_forward"]

    # Spark publishes what both have written, and the offsets come along.
    nilas.ingest("db.t", ids(1, 2), "--branch", "audit", *STREAM)
    spark.sql("REFRESH TABLE db.t")
    spark.sql("INSERT INTO db.t.branch_audit VALUES (101)")
    nilas.run("compact", "db.t", "--branch", "audit", "--rewrite-all")
    nilas.run("expire", "db.t", "--older-than", "0s")
    spark.sql("CALL system.fast_forward('db.t', 'main', 'audit')")
    assert nilas.ingest("db.t", ids(1, 2), *STREAM)["rows_skipped"] == 2
    before = by_spark("SELECT id, _row_id FROM db.t")

    # Main moves, and Spark picks one of the branch's commits. Nilas publishes the others.
    picked = nilas.ingest("db.t", ids(102), "--branch", "audit")["snapshot_id"]
    spark.sql("INSERT INTO db.t.branch_audit VALUES (103)")
    inserted = nilas.table("db.t").refs()["audit"].snapshot_id
    nilas.ingest("db.t", ids(2, 3), "--branch", "audit", *STREAM)
    nilas.ingest("db.t", ids(104))
    spark.sql(f"CALL system.cherrypick_snapshot('db.t', {picked})")
    assert nilas.json("publish", "db.t", "audit")["rows_added"] == 2
    spark.sql("REFRESH TABLE db.t")
    with pytest.raises(Exception, match="already picked"):
        spark.sql(f"CALL system.cherrypick_snapshot('db.t', {inserted})")

    want = [1, 2, 3, 100, 101, 102, 103, 104]
    after = by_spark("SELECT id, _row_id FROM db.t")
    assert [row[0] for row in after] == want
    assert set(before) < set(after)
    assert len({row[1] for row in after}) == len(want)
    assert_same_rows(by_pyiceberg(nilas, "db.t"), ids(*want))


def test_statistics_outlast_compaction_and_expiry(nilas, spark):
    for start in (0, 50):
        rows = pa.table({"id": range(start, start + 50), "part": [0, 1] * 25})
        nilas.ingest("db.t", rows, "--partition-by", "part")
    spark.sql("CALL system.compute_table_stats('db.t')")
    spark.sql("CALL system.compute_partition_stats('db.t')")
    nilas.run("compact", "db.t", "--rewrite-all")
    nilas.run("expire", "db.t", "--older-than", "0s")

    table = nilas.table("db.t")
    [statistics] = table.metadata.statistics
    assert [s.snapshot_id for s in table.snapshots()] == [statistics.snapshot_id]
    assert Path(local(statistics.statistics_path)).exists()
    spark.conf.set("spark.sql.cbo.enabled", "true")
    plan = spark.sql("SELECT id FROM db.t")._jdf.queryExecution().optimizedPlan()
    assert plan.stats().attributeStats().values().head().distinctCount().get() == 100

    [partitions] = spark_peer.java_table(spark, "db.t").partitionStatisticsFiles()
    assert partitions.snapshotId() == statistics.snapshot_id
    counts = spark.read.parquet(partitions.path()).select("data_record_count", "data_file_count").collect()
    assert [tuple(row) for row in counts] == [(50, 1), (50, 1)]
