"""Nilas reads what Spark wrote and changed with merge-on-read deletes, as Spark itself reads it."""

import json

import pyarrow as pa
import pytest

from interop.harness.rows import assert_same_rows

FILTERS = [
    "id BETWEEN 700 AND 720",
    "region = 'eu' AND total > 500",
    "region IS NULL OR id = 5",
    "score > 0.5 AND ts >= '2026-01-03'",
    "place.town = 'town-3'",
    "place.floor IS NULL AND id >= 1400",
    "note != 'new'",
    "price < 12.5",
    "place.town NOT LIKE 'town-1%'",
]


def insert(spark, first, last, place="named_struct('zip', int(id % 50), 'city', concat('town-', id % 20))", note=""):
    spark.sql(f"""
        INSERT INTO db.t SELECT int(id), element_at(array('eu', 'us', null), int(id % 3) + 1),
            timestamp'2026-01-01' + make_interval(0, 0, 0, 0, 0, int(id * 3)), int(id),
            if(id % 97 = 0, float('NaN'), float(id % 8 / 8)), cast(id / 8 as decimal(8, 3)),
            if(id % 11 = 0, null, {place}),
            if(id % 5 = 0, array(), array('a', null, string(id))), map('k', array(id)) {note}
        FROM range({first}, {last})""")


def build(spark, version):
    """Returns the snapshot before the schema and the partitioning changed."""
    spark.sql("CREATE NAMESPACE db")
    spark.sql(f"""
        CREATE TABLE db.t (id int, region string, ts timestamp, amount int, score float, price decimal(8, 3),
            place struct<zip: int, city: string>, tags array<string>, extra map<string, array<bigint>>)
        USING iceberg PARTITIONED BY (region) TBLPROPERTIES ('format-version' = '{version}',
            'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read',
            'write.parquet.row-group-size-bytes' = '4096', 'write.parquet.page-row-limit' = '20')""")
    insert(spark, 0, 1200)
    spark.sql("DELETE FROM db.t WHERE id % 7 = 0")
    spark.sql("UPDATE db.t SET amount = -amount WHERE id % 13 = 0")
    spark.sql("ALTER TABLE db.t CREATE TAG early")
    early = spark.sql("SELECT snapshot_id FROM db.t.refs WHERE name = 'early'").first()[0]
    for change in (
        "RENAME COLUMN amount TO total",
        "RENAME COLUMN place.city TO town",
        "ALTER COLUMN id TYPE bigint",
        "ALTER COLUMN score TYPE double",
        "ALTER COLUMN price TYPE decimal(24, 3)",
        "ADD COLUMN place.floor int AFTER zip",
        "ADD COLUMN note string",
        "REPLACE PARTITION FIELD region WITH day(ts)",
        "SET TBLPROPERTIES ('write.delete.granularity' = 'partition')",
    ):
        spark.sql(f"ALTER TABLE db.t {change}")
    insert(spark, 1200, 1800, "named_struct('zip', 1, 'floor', int(nullif(id % 4, 0)), 'town', 'town-3')", ", 'new'")
    spark.sql("DELETE FROM db.t WHERE id % 10 = 1")
    spark.sql("UPDATE db.t SET note = 'changed' WHERE id % 17 = 0")
    return early


@pytest.mark.parametrize("version", [2, 3])
def test_merge_on_read_table_after_evolution(nilas, spark, version):
    early = build(spark, version)
    formats = {row[0] for row in spark.sql("SELECT file_format FROM db.t.delete_files").collect()}
    assert formats == {"PUFFIN" if version == 3 else "PARQUET"}

    def query(columns="*", rest=""):
        return spark.sql(f"SELECT {columns} FROM db.t {rest}").toArrow()

    everything = query()
    assert_same_rows(nilas.scan("db.t"), everything)
    assert nilas.json("scan", "db.t", "--count")["rows"] == everything.num_rows

    columns = "id, _file, _pos" + (", _row_id, _last_updated_sequence_number" if version == 3 else "")
    assert_same_rows(nilas.scan("db.t", "--select", columns), query(columns))
    assert_same_rows(nilas.scan("db.t", "--select", "place.town"), query("place.town AS `place.town`"))

    # Spark filters a copy, so that its own pruning has no say in the answer.
    spark.createDataFrame(everything).createOrReplaceTempView("copy")
    for where in FILTERS:
        want = spark.sql(f"SELECT * FROM copy WHERE {where}").toArrow()
        assert want.num_rows > 0, where
        assert_same_rows(nilas.scan("db.t", "--where", where), want, where)
        assert nilas.json("scan", "db.t", "--where", where, "--count")["rows"] == want.num_rows, where

    then = query(rest=f"VERSION AS OF {early}")
    assert "amount" in then.column_names
    assert_same_rows(nilas.scan("db.t", "--snapshot", early), then)
    assert_same_rows(nilas.scan("db.t", "--ref", "early"), then)
    at = spark.sql(f"SELECT string(committed_at) FROM db.t.snapshots WHERE snapshot_id = {early}").first()[0]
    assert_same_rows(nilas.scan("db.t", "--as-of", at), then)

    splits = nilas.json("splits", "db.t", "--split-size", "8KiB", "--open-file-cost", "0")["splits"]
    assert any(file["offset"] > 0 for split in splits for file in split["files"])
    parts = [
        nilas.run("scan", "--split", "-", "--output-format", "arrow", stdin=json.dumps(split)).output
        for split in splits
    ]
    assert_same_rows(pa.concat_tables(pa.ipc.open_stream(part).read_all() for part in parts), everything)

    pruned = nilas.json("scan", "db.t", "--where", FILTERS[0], "--explain")
    assert pruned["files_pruned_by_statistics"] > 0
    assert pruned["row_groups_pruned"] > 0
    assert pruned["pages_pruned"] > 0
