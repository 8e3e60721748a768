"""Updated and retyped tables, as Spark and PyIceberg read them."""

import datetime
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types
from pyiceberg.io.pyarrow import _dataframe_to_data_files

from interop.harness import checks
from interop.harness.nilas import Nilas
from interop.harness.rows import assert_same_rows
from interop.test_compact_foreign import delete_by_equality


def spark_table_with_deletes(spark, tmp_path, version, mode="copy-on-write"):
    """Makes db.t with position and equality deletes, and returns the ids that are left."""
    spark.sql(f"""CREATE TABLE db.t (id bigint, part int, day string, place struct<town: string, zip: int>)
        USING iceberg PARTITIONED BY (part) TBLPROPERTIES (
        'format-version' = '{version}', 'write.delete.mode' = 'merge-on-read', 'write.update.mode' = '{mode}')""")
    spark.sql("""INSERT INTO db.t SELECT id, id % 2, string(date_add(date '2026-01-01', int(id))),
        if(id % 3 = 0, null, named_struct('town', 'a', 'zip', int(id))) FROM range(60)""")
    spark.sql("DELETE FROM db.t WHERE id % 7 = 0")
    delete_by_equality(spark, "db.t", tmp_path / "keys.parquet", [2, 4], (0, "part=0"))
    return [i for i in range(60) if i % 7 and i not in (2, 4)]


@pytest.mark.parametrize(("version", "mode"), [(2, "copy-on-write"), (3, "copy-on-write"), (3, "merge-on-read")])
def test_an_update_gives_what_spark_computes(version, mode, nilas, spark, tmp_path):
    spark_table_with_deletes(spark, tmp_path, version, mode)
    row_id = ", _row_id" * (version == 3)
    want = spark.sql(f"""SELECT id, if(id < 10, 5, part) AS part, if(id > 50, null, day) AS day,
        if(id >= 10, named_struct('town', 'b', 'zip', place.zip), place) AS place{row_id} FROM db.t""").toArrow()

    assert nilas.json("update", "db.t", "place.town='b'", "--where=id >= 10")["files_spliced"] == 2
    nilas.run("update", "db.t", "day=null", "--where=id > 50")
    nilas.run("update", "db.t", "part=5", "--where=id < 10")
    checks.assert_table_holds(nilas, spark, "db.t", want.select(["id", "part", "day", "place"]))
    if version == 3:
        assert_same_rows(spark.sql(f"SELECT *{row_id} FROM db.t").toArrow(), want, "Spark")
        last = nilas.table("db.t").current_snapshot().sequence_number
        updates = spark.sql("SELECT id, _last_updated_sequence_number FROM db.t").collect()
        assert all(at == last - (0 if i < 10 else 1 if i > 50 else 2) for i, at in updates)


@pytest.mark.parametrize("version", [2, 3])
def test_a_retyped_table_is_read_written_and_travelled(version, nilas, spark, tmp_path):
    live = spark_table_with_deletes(spark, tmp_path, version)
    nilas.run("alter", "db.t", "--sort-by=day")
    before, snapshot = spark.table("db.t").toArrow(), nilas.table("db.t").current_snapshot().snapshot_id
    want = spark.sql("""SELECT double(id) AS id, part, date(day) AS day,
        if(place IS NULL, null, named_struct('town', place.town, 'zip', string(place.zip))) AS place
        FROM db.t""").toArrow()

    # The equality deletes are on the column id.
    nilas.run("alter", "db.t", "--retype=id double", "--retype=day date", "--retype=place.zip string")
    checks.assert_table_holds(nilas, spark, "db.t", want)
    assert_same_rows(spark.sql(f"SELECT * FROM db.t VERSION AS OF {snapshot}").toArrow(), before, "Spark")
    early = len([i for i in live if i < 9])
    assert spark.table("db.t").where("day < date '2026-01-10'").count() == early
    assert nilas.table("db.t").scan(row_filter="day < '2026-01-10'").to_arrow().num_rows == early

    spark.sql("INSERT INTO db.t VALUES (0.5, 0, date '2027-01-01', null)")
    nilas.run("compact", "db.t", "--rewrite-all")
    assert nilas.scan("db.t").num_rows == len(live) + 1


def test_a_former_partition_column_is_retyped(nilas, spark):
    nilas.ingest("db.t", pa.table({"id": [1], "day": ["2026-01-02"]}), "--partition-by=day")
    nilas.run("alter", "db.t", "--partition-by=")
    nilas.run("compact", "db.t", "--rewrite-all")
    nilas.run("alter", "db.t", "--retype=day date", "--partition-by=month(day)")
    nilas.run("compact", "db.t", "--rewrite-all")
    spark.sql("INSERT INTO db.t VALUES (2, date '2026-02-03')")
    days = [datetime.date(2026, 1, 2), datetime.date(2026, 2, 3)]
    checks.assert_table_holds(nilas, spark, "db.t", pa.table({"id": [1, 2], "day": days}))


def test_adopted_files_of_format_version_1(nilas, spark, tmp_path):
    spark.sql("CREATE TABLE db.t (id bigint, n string) USING iceberg TBLPROPERTIES ('format-version' = '1')")
    rows = pa.table({"id": [1, 2], "n": ["10", "x"]})
    pq.write_table(rows, tmp_path / "plain.parquet")
    snapshot = nilas.json("add-files", "db.t", tmp_path / "plain.parquet")["snapshot_id"]
    nilas.run("alter", "db.t", "--set=write.update.mode=merge-on-read")
    nilas.run("update", "db.t", "n='20'", "--where=n = 'x'")
    pq.write_table(pa.table({"id": [3], "n": ["30"]}), tmp_path / "more.parquet")
    nilas.run("add-files", "db.t", tmp_path / "more.parquet")
    nilas.run("alter", "db.t", "--retype=n long")
    checks.assert_table_holds(nilas, spark, "db.t", pa.table({"id": [1, 2, 3], "n": [10, 20, 30]}))
    assert_same_rows(spark.sql(f"SELECT * FROM db.t VERSION AS OF {snapshot}").toArrow(), rows, "Spark")


def test_a_key_and_a_default_are_retyped_on_a_rest_catalog(tmp_path, rest):
    nilas, name = Nilas(tmp_path, rest.config()), f"ns{uuid.uuid4().hex}.t"
    nilas.run("create", name, "--schema=id string", "--key=id", "--format-version=3")
    pq.write_table(pa.table({"id": ["1"]}), tmp_path / "one.parquet")
    nilas.run("upsert", name, tmp_path / "one.parquet")
    with nilas.table(name).update_schema() as update:
        update.add_column("n", types.StringType(), default_value="7")
    nilas.run("alter", name, "--retype=id long", "--retype=n double")

    table = nilas.table(name)
    assert table.schema().identifier_field_names() == {"id"}
    assert table.schema().find_field("n").write_default == 7.0
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "n": 7.0}]


def test_on_s3_a_retype_is_repeated_for_a_file_that_another_engine_was_writing(nilas_s3):
    rows = 300_000  # The server copies the parts of a file that are large enough.
    noise = list(map(random.Random(1).randbytes, [80] * rows))
    nilas_s3.ingest("db.t", pa.table({"id": range(rows), "n": ["10"] * rows, "noise": noise}))
    assert nilas_s3.json("update", "db.t", "n='11'", "--where=id = 1")["io"]["bytes_copied"] > 0
    table = nilas_s3.table("db.t")
    (late,) = _dataframe_to_data_files(table.metadata, pa.table({"id": [-1], "n": ["20"], "noise": [b""]}), table.io)
    nilas_s3.run("alter", "db.t", "--retype=n long")
    with table.refresh().transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(late)

    nilas_s3.run("verify", "db.t", code=6)
    nilas_s3.run("compact", "db.t", "--rewrite-all", code=1)
    assert nilas_s3.json("alter", "db.t", "--retype=n long")["files_removed"] == 1
    nilas_s3.run("verify", "db.t", "--deep")
    got = table.refresh().scan().to_arrow().sort_by("id")
    assert got["n"].to_pylist() == [20, 10, 11] + [10] * (rows - 2)
    assert got["noise"].to_pylist() == [b"", *noise]
