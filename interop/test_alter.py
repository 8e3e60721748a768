"""Spark and PyIceberg read and carry on writing tables that Nilas has altered, rolled back and tagged."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from interop.harness.checks import assert_table_holds
from interop.harness.nilas import Nilas
from interop.harness.rows import assert_same_rows


def test_columns_change_under_files_that_exist(nilas, spark):
    spark.sql("CREATE TABLE db.t (a INT, b STRING, gone INT, price DECIMAL(5,2), s STRUCT<x: FLOAT>) USING iceberg")
    spark.sql("INSERT INTO db.t VALUES (1, 'one', 7, 1.50, struct(0.5))")
    changes = {
        "--drop-column": ["gone"],
        "--rename-column": ["a=b", "b=a", "s.x=y"],
        "--add-column": ["gone string", "s.z int"],
        "--widen": ["b long", "price decimal(20,2)", "s.y double"],
    }
    nilas.run("alter", "db.t", *(f"{flag}={text}" for flag, texts in changes.items() for text in texts))
    want = pa.table(
        {
            "b": [1, 2**40, 3],
            "a": ["one", "two", "three"],
            "price": pa.array([Decimal("1.50"), Decimal(10**17), None], pa.decimal128(20, 2)),
            "s": pa.array(
                [{"y": 0.5, "z": None}, {"y": 0.1, "z": 2}, None], pa.struct({"y": pa.float64(), "z": pa.int32()})
            ),
            "gone": [None, "back", "too"],
        }
    )
    nilas.ingest("db.t", want[2:])
    spark.sql(f"INSERT INTO db.t VALUES ({2**40}, 'two', {10**17}, struct(0.1D, 2), 'back')")
    assert_table_holds(nilas, spark, "db.t", want)
    assert_same_rows(nilas.scan("db.t", "--where", "b = 1 and s.y = 0.5 and gone is null"), want[:1])
    nilas.run("compact", "db.t")
    assert_table_holds(nilas, spark, "db.t", want)


@pytest.mark.parametrize("version", [1, 2])
def test_layout_changes_again_and_again(version, nilas, spark):
    spark.sql(f"CREATE TABLE db.t (id BIGINT, k STRING) USING iceberg TBLPROPERTIES ('format-version'='{version}')")
    layouts = [
        ("k, bucket(4, id)", "id desc"),
        ("truncate(10, id), k", "k, id"),
        ("", ""),
        ("bucket(4, id)", "id desc"),
    ]
    for i, (partitioning, order) in enumerate(layouts):
        nilas.run("alter", "db.t", "--partition-by", partitioning, "--sort-by", order)
        spark.sql(f"INSERT INTO db.t VALUES ({2 * i}, 'spark')")
        nilas.ingest("db.t", pa.table({"id": [2 * i + 1], "k": ["nilas"]}))
    want = pa.table({"id": range(8), "k": ["spark", "nilas"] * 4})
    assert_table_holds(nilas, spark, "db.t", want)
    assert sum(row.record_count for row in spark.table("db.t.partitions").collect()) == 8
    assert nilas.table("db.t").sort_order().order_id == 1

    nilas.run("alter", "db.t", "--format-version", version + 1)
    spark.sql("ALTER TABLE db.t ADD PARTITION FIELD bucket(2, k)")
    spark.sql("DELETE FROM db.t WHERE id = 7")
    assert nilas.table("db.t").format_version == version + 1
    assert_table_holds(nilas, spark, "db.t", want[:7])


def test_a_former_partition_column_is_dropped_once_no_file_needs_it(nilas, spark):
    nilas.ingest("db.t", pa.table({"id": [1, 2], "k": ["a", "b"]}), "--partition-by", "k")
    nilas.run("alter", "db.t", "--partition-by", "")
    assert "compact --rewrite-all" in nilas.run("alter", "db.t", "--drop-column", "k", code=1).stderr
    nilas.run("compact", "db.t", "--rewrite-all")
    nilas.run("alter", "db.t", "--drop-column", "k")
    assert_table_holds(nilas, spark, "db.t", pa.table({"id": [1, 2]}))
    spark.sql("INSERT INTO db.t VALUES (3)")
    spark.sql("DELETE FROM db.t WHERE id = 1")
    nilas.table("db.t").append(pa.table({"id": [4]}))
    nilas.ingest("db.t", pa.table({"id": [5]}))
    assert_table_holds(nilas, spark, "db.t", pa.table({"id": [2, 3, 4, 5]}))
    nilas.run("alter", "db.t", "--add-column", "k long", "--partition-by", "k as k2")
    spark.sql("INSERT INTO db.t VALUES (6, 1)")
    assert_table_holds(nilas, spark, "db.t", pa.table({"id": [2, 3, 4, 5, 6], "k": [None] * 4 + [1]}))


def test_a_key_and_properties_that_follow_a_rename(nilas, spark):
    spark.sql("CREATE TABLE db.t (id BIGINT) USING iceberg TBLPROPERTIES ('write.metadata.metrics.column.id'='full')")
    spark.sql("INSERT INTO db.t VALUES (1), (NULL)")
    assert "id IS NULL" in nilas.run("alter", "db.t", "--key", "id", code=1).stderr
    spark.sql("DELETE FROM db.t WHERE id IS NULL")
    nilas.run("alter", "db.t", "--rename-column", "id=k", "--key", "k")
    spark.sql("INSERT INTO db.t VALUES (2)")
    table = nilas.table("db.t")
    assert table.schema().identifier_field_names() == {"k"}
    assert table.properties["write.metadata.metrics.column.k"] == "full"
    assert_table_holds(nilas, spark, "db.t", pa.table({"k": [1, 2]}))


def test_rollback_and_tags(nilas, spark):
    spark.sql("CREATE TABLE db.t (id BIGINT) USING iceberg TBLPROPERTIES ('write.delete.mode'='merge-on-read')")
    spark.sql("INSERT INTO db.t SELECT * FROM range(0, 5, 1, 1)")
    first = nilas.json("tag", "db.t", "v1")["tagged_snapshot_id"]
    spark.sql("DELETE FROM db.t WHERE id IN (1, 3)")
    nilas.run("tag", "db.t", "v2")
    report = nilas.json("rollback", "db.t", "--snapshot", first)
    assert (report["rows_added"], report["rows_removed"], report["files_added"]) == (2, 0, 0)
    spark.sql("INSERT INTO db.t VALUES (5)")
    assert_table_holds(nilas, spark, "db.t", pa.table({"id": range(6)}))
    assert_same_rows(spark.sql("SELECT * FROM db.t VERSION AS OF 'v2'").toArrow(), pa.table({"id": [0, 2, 4]}))
    nilas.run("tag", "db.t", "v2", "--delete")
    assert set(nilas.table("db.t").refs()) == {"main", "v1"}


def test_going_back_to_an_earlier_definition_on_a_rest_catalog(tmp_path, rest):
    nilas, name = Nilas(tmp_path, rest.config()), f"ns{uuid.uuid4().hex}.t"
    nilas.run("create", name, "--schema", "a long", "--partition-by", "bucket(2, a)", "--sort-by", "a")
    nilas.run("alter", name, "--rename-column", "a=b", "--partition-by", "truncate(5, b)", "--sort-by", "")
    table = nilas.table(name)
    assert (table.schema().schema_id, table.spec().spec_id, table.sort_order().order_id) == (1, 1, 0)
    nilas.run("alter", name, "--rename-column", "b=a", "--partition-by", "bucket(2, a)", "--sort-by", "a")
    table = nilas.table(name)
    assert (table.schema().schema_id, table.spec().spec_id, table.sort_order().order_id) == (0, 0, 1)
