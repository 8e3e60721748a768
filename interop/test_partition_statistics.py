"""Partition statistics that Spark computed stay in force, with the figures that Java would count."""

import pytest

from interop.harness.spark import java_table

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


def statistics(spark, version):
    """Reads those of the current snapshot with Java's reader."""
    rows, found = [], java_table(spark, "db.t").newPartitionStatisticsScan().scan().iterator()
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
