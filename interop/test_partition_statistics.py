"""Partition statistics that Spark computed stay in force, with the figures that Java would count."""

import uuid

import pyarrow as pa
import pytest

from interop.harness.nilas import Nilas
from interop.harness.spark import attach, java_table
from interop.test_compact_foreign import delete_by_equality

FIGURES = [
    "specId",
    "dataRecordCount",
    "dataFileCount",
    "totalDataFileSizeInBytes",
    "positionDeleteRecordCount",
    "positionDeleteFileCount",
    "equalityDeleteRecordCount",
    "equalityDeleteFileCount",
    "totalRecords",
    "lastUpdatedAt",
    "lastUpdatedSnapshotId",
]


def statistics(spark, version, table="db.t"):
    """Reads those of the current snapshot with Java's reader."""
    rows, found = [], java_table(spark, table).newPartitionStatisticsScan().scan().iterator()
    while found.hasNext():
        row = found.next()
        figures = {name: getattr(row, name)() for name in FIGURES + ["dvCount"] * (version == 3)}
        # Java keeps a row of zeros for a partition whose files have all gone.
        if figures["dataFileCount"] + figures["positionDeleteRecordCount"]:
            rows.append({"partition": row.partition().toString(), **figures})
    return rows


def recounted(spark, version):
    """Has Java count them from nothing."""
    table = java_table(spark, "db.t")
    update = table.updatePartitionStatistics()
    for file in table.partitionStatisticsFiles():
        update.removePartitionStatistics(file.snapshotId())
    update.commit()
    spark.sql("CALL system.compute_partition_stats('db.t')")
    return statistics(spark, version)


def without_times(rows):
    return [{name: value for name, value in row.items() if not name.startswith("last")} for row in rows]


@pytest.mark.parametrize("version", [2, 3])
def test_partition_statistics_are_counted_again_after_a_rewrite(version, nilas, spark):
    spark.sql(
        "CREATE TABLE db.t (id int, city string, day date, price decimal(9,2)) USING iceberg PARTITIONED BY (city) "
        f"TBLPROPERTIES ('format-version'='{version}', 'write.delete.mode'='merge-on-read')"
    )

    def insert(first):
        spark.sql(
            "INSERT INTO db.t SELECT id, element_at(array('b', NULL, 'a'), int(id % 3) + 1), "
            f"date '2026-01-01' + int(id % 2), 1.5 FROM range({first}, {first + 30}, 1, 1)"
        )

    insert(0)
    spark.sql("ALTER TABLE db.t ADD PARTITION FIELD days(day)")
    spark.sql("ALTER TABLE db.t ADD PARTITION FIELD price")
    insert(30)
    insert(60)
    spark.sql("DELETE FROM db.t WHERE id IN (2, 32, 33)")
    spark.sql("CALL system.compute_partition_stats('db.t')")
    before = statistics(spark, version)

    nilas.run("compact", "db.t", "--where=city = 'b'", "--rewrite-all")
    after = statistics(spark, version)
    assert after != before
    assert after == recounted(spark, version)

    # Expiry renews them after another engine's rewrite, and they still say when each partition last changed.
    spark.sql("CALL system.rewrite_data_files('db.t', where => 'city = \"a\"', options => map('rewrite-all', 'true'))")
    nilas.run("expire", "db.t", "--older-than=0s")
    kept = statistics(spark, version)
    untouched = [row for row in before if "Record(null" in row["partition"]]
    assert len(untouched) == 3
    assert kept[:3] == untouched
    assert len(list(nilas.warehouse.rglob("partition-stats-*.parquet"))) == 3  # `recounted` has orphaned two.
    nilas.run("verify", "db.t")

    # Java builds on Nilas's file.
    insert(90)
    spark.sql("CALL system.compute_partition_stats('db.t')")
    built = without_times(statistics(spark, version))
    assert built == without_times(recounted(spark, version))


def test_every_kind_of_rewrite_renews_them_through_a_rest_catalog(rest, shared_spark, tmp_path):
    nilas, name = Nilas(tmp_path, rest.config()), f"ns{uuid.uuid4().hex}.t"
    spark = attach(shared_spark, nilas)
    for first in 0, 10:
        rows = pa.table({"id": range(first, first + 10), "part": [0, 1] * 5})
        nilas.ingest(name, rows, "--partition-by=part", "--format-version=3")
    delete_by_equality(spark, name, tmp_path / "keys.parquet", [2, 12], (0, "part=0"))
    spark.sql(f"CALL system.compute_partition_stats('{name}')")

    def counts():
        figures = "dataRecordCount", "dataFileCount", "equalityDeleteFileCount", "dvCount"
        return [[row[figure] for figure in figures] for row in statistics(spark, 3, name)]

    assert counts() == [[10, 2, 1, 0], [10, 2, 0, 0]]
    nilas.run("compact", name, "--deletes-only")
    assert counts() == [[10, 2, 0, 2], [10, 2, 0, 0]]
    nilas.run("compact", name, "--rewrite-all", "--write-plan=plan.jsonl")
    results = nilas.run("task", "run", stdin=(tmp_path / "plan.jsonl").read_text()).stdout
    nilas.run("task", "commit", name, stdin=results)
    nilas.run("expire", name, "--older-than=0s")
    assert counts() == [[8, 1, 0, 0], [10, 1, 0, 0]]
    nilas.run("verify", name)
