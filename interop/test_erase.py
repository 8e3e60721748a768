"""After erase, other readers decode every file that is left and find nothing of the person."""

import io
import re
import struct
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO

from interop.harness import checks
from interop.harness import spark as spark_peer
from interop.harness.nilas import Nilas, local
from interop.harness.rows import assert_same_rows

# The person's values are the greatest of their columns, so they are in every bound.
WORD, ID = "zzsecret", 987654321987
MAIL, NAME = f"{WORD}@example.org", f"{WORD} Zed"
NEEDLES = [WORD.encode(), str(ID).encode(), struct.pack("<q", ID)]
ZSTD = b"\x28\xb5\x2f\xfd"
COLUMNS = "id BIGINT, mail STRING, name STRING"
OTHERS = "SELECT id, concat('m', id % 3) AS mail, concat('n', id % 5) AS name FROM range(60)"
THEM = f"SELECT {ID} AS id, '{MAIL}' AS mail, '{NAME}' AS name"


def zstd_frames(data):
    """Yields what each frame holds: Parquet's pages and dictionaries, and Puffin's blobs."""
    for match in re.finditer(re.escape(ZSTD), data):
        stream, plain = pa.CompressedInputStream(io.BytesIO(data[match.start() :]), "zstd"), bytearray()
        with suppress(OSError):  # What follows a frame is no frame.
            while piece := stream.read(1):
                plain += piece
        yield bytes(plain)


def decoded(path):
    """Yields a file's name, its bytes with footers, indexes and JSON, and all that can be decoded from them."""
    yield str(path).encode()
    if path.is_dir():
        return
    yield (data := path.read_bytes())
    yield from zstd_frames(data)
    if data.startswith(b"PAR1"):
        file = pq.ParquetFile(path)
        chunks = [group["columns"] for group in file.metadata.to_dict()["row_groups"]]
        assert {chunk["compression"] for group in chunks for chunk in group} <= {"ZSTD", "UNCOMPRESSED"}
        yield repr(file.read().to_pylist()).encode()
    elif data.startswith(b"Obj\x01"):
        with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
            yield repr(list(records)).encode()
        for block in data.split(data[-16:])[1:-1]:
            yield zlib.decompress(re.sub(rb"^([\x80-\xff]*[\x00-\x7f]){2}", b"", block), -15)
    else:
        assert data.startswith((b"{", b"PFA1", b"crc")), f"{path} is of no known kind"


def traces(location):
    paths = Path(local(location)).rglob("*")
    return [path for path in paths if any(needle in text for text in decoded(path) for needle in NEEDLES)]


def erase(nilas, name, *choice):
    """Erases, checks the receipt and storage, and returns the kinds of file that had a trace."""
    location = nilas.table(name).location()
    before = traces(location)
    done = nilas.run("erase", name, *choice, "--json")
    assert done.json()["complete"]
    assert not any(needle in done.output + done.stderr.encode() for needle in NEEDLES)
    assert traces(location) == []
    assert nilas.json("erase", name, *choice)["nothing_to_do"]
    nilas.run("verify", name, "--deep")
    return {path.suffix for path in before}


def delete_with_java(spark, name, rows, equality_ids=None):
    """Commits a delete file that holds whole rows, as Flink and older Spark write them."""
    table, gateway = spark_peer.java_table(spark, name), spark.sparkContext._gateway
    path = Path(local(table.location())) / "data" / f"{uuid.uuid4()}.parquet"
    pq.write_table(rows, path, compression="zstd")
    file = spark._jvm.org.apache.iceberg.FileMetadata.deleteFileBuilder(table.spec())
    if equality_ids:
        ids = gateway.new_array(gateway.jvm.int, 1)
        ids[0] = equality_ids[0]
        file = file.ofEqualityDeletes(ids)
    else:
        file = file.ofPositionDeletes()
    file = file.withPath(str(path)).withFileSizeInBytes(path.stat().st_size).withRecordCount(rows.num_rows)
    table.newRowDelta().addDeletes(file.build()).commit()


def field(name, kind, number):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})


ROW = [field("id", pa.int64(), 1), field("mail", pa.string(), 2), field("name", pa.string(), 3)]


@pytest.mark.parametrize(
    ("version", "partitioning", "where"), [(2, "truncate(8, name)", f"mail = '{MAIL}'"), (3, "mail", f"id = {ID}")]
)
def test_table_of_spark(version, partitioning, where, nilas, spark, duck):
    spark.sql(
        f"CREATE TABLE db.t ({COLUMNS}) USING iceberg PARTITIONED BY ({partitioning}) TBLPROPERTIES ("
        f"'format-version'='{version}', 'write.delete.mode'='merge-on-read', 'write.update.mode'='merge-on-read',"
        "'write.summary.partition-limit'='10', 'write.parquet.bloom-filter-max-bytes'='1024',"
        "'write.parquet.compression-codec'='zstd', 'write.parquet.bloom-filter-enabled.column.mail'='true',"
        "'write.metadata.previous-versions-max'='2')"
    )
    spark.sql(f"INSERT INTO db.t SELECT /*+ COALESCE(1) */ * FROM ({OTHERS} UNION ALL {THEM} UNION ALL {THEM})")
    spark.sql(f"UPDATE db.t SET name = concat(name, '!') WHERE id IN (4, {ID})")
    spark.sql("DELETE FROM db.t WHERE id = 7")
    spark.sql("CALL system.compute_table_stats('db.t')")
    spark.sql("CALL system.compute_partition_stats('db.t')")
    want = spark.sql(f"SELECT * FROM db.t WHERE id != {ID}").toArrow()

    assert erase(nilas, "db.t", "--where", where) >= {".parquet", ".avro", ".json"}
    checks.assert_table_holds(nilas, spark, "db.t", want)
    location = Path(local(nilas.table("db.t").location()))
    assert not list(location.rglob("*.stats")) + list(location.rglob("partition-stats*"))
    # Spark writes no Bloom filter for a chunk that is all in its dictionary.
    probes = """SELECT bloom_filter_excludes FROM parquet_bloom_probe($files, 'mail', $mail)
        JOIN parquet_metadata($files) USING (file_name, row_group_id)
        WHERE path_in_schema = 'mail' AND bloom_filter_offset IS NOT NULL"""
    assert set(duck.execute(probes, {"files": nilas.data_files("db.t"), "mail": MAIL}).fetchall()) == {(True,)}
    # Spark goes on writing and cleaning up.
    spark.sql("DELETE FROM db.t WHERE id = 8")
    spark_peer.java_table(spark, "db.t").expireSnapshots().expireOlderThan(2**62).commit()
    assert spark.table("db.t").count() == want.num_rows - 1


def test_delete_files_that_hold_the_rows(nilas, spark, tmp_path):
    spark.sql(f"CREATE TABLE db.t ({COLUMNS}) USING iceberg")
    spark.sql(f"INSERT INTO db.t SELECT /*+ COALESCE(1) */ * FROM ({THEM} UNION ALL {OTHERS})")
    (theirs,) = spark.sql(f"SELECT _file AS file_path, _pos AS pos FROM db.t WHERE id = {ID}").collect()
    spark.sql("INSERT INTO db.t SELECT /*+ COALESCE(1) */ id, 'later', 'later' FROM range(100, 105)")
    (other,) = spark.sql("SELECT _file AS file_path, _pos AS pos FROM db.t WHERE id = 101").collect()
    person = {"id": ID, "mail": MAIL, "name": NAME}
    positions = [theirs.asDict() | {"row": person}, other.asDict() | {"row": {"id": 101}}]
    columns = [field("file_path", pa.string(), 2147483546), field("pos", pa.int64(), 2147483545)]
    columns.append(field("row", pa.struct(ROW), 2147483544))
    positions.sort(key=lambda row: row["file_path"])
    delete_with_java(spark, "db.t", pa.Table.from_pylist(positions, pa.schema(columns)))
    delete_with_java(spark, "db.t", pa.Table.from_pylist([person, {"id": 102}], pa.schema(ROW)), [1])
    delete_with_java(spark, "db.t", pa.table([[MAIL]], pa.schema(ROW[1:2])), [2])
    want = spark.table("db.t").toArrow()
    assert want.num_rows == 63

    (tmp_path / "keys.csv").write_text(f"id,mail\n{ID},{MAIL}\n")
    erase(nilas, "db.t", "--from", tmp_path / "keys.csv", "--on", "id,mail")
    checks.assert_table_holds(nilas, spark, "db.t", want)


def test_bounds_that_spark_left_of_a_file_that_has_expired(nilas, spark):
    spark.sql(f"CREATE TABLE db.t ({COLUMNS}) USING iceberg TBLPROPERTIES ('format-version'='1')")
    spark.sql(f"INSERT INTO db.t SELECT /*+ COALESCE(1) */ * FROM ({OTHERS} UNION ALL {THEM})")
    spark.sql(f"DELETE FROM db.t WHERE id = {ID}")
    spark.sql("CALL system.expire_snapshots('db.t', TIMESTAMP '2100-01-01 00:00:00')")
    assert erase(nilas, "db.t", "--where", f"mail = '{MAIL}'") == {".avro"}
    assert spark.table("db.t").count() == 60


def test_dictionary_entry_that_no_row_uses(nilas):
    rows = pa.table({"mail": ["a", "b", "a"]})
    nilas.ingest("db.t", rows)
    path = Path(local(nilas.table("db.t").location())) / "data" / "categories.parquet"
    categories = pa.DictionaryArray.from_arrays([0, 1, 0], ["a", "b", MAIL])
    pq.write_table(pa.table({"mail": categories}), path, compression="zstd", store_schema=False)
    nilas.run("add-files", "db.t", path)
    assert erase(nilas, "db.t", "--where", f"mail = '{MAIL}'") == {".parquet"}
    assert_same_rows(nilas.table("db.t").scan().to_arrow(), pa.concat_tables([rows, rows]))


def test_upserted_table_in_the_rest_catalog(rest, tmp_path):
    nilas, name = Nilas(tmp_path, rest.config()), f"ns{uuid.uuid4().hex}.t"
    versions = [f"1,a,A\n{ID},{WORD}@old.org,{WORD} Old", f"{ID},{MAIL},{NAME}\n2,b,B"]
    for rows in versions:
        nilas.run("upsert", name, "-", "--key", "id", stdin=f"id,mail,name\n{rows}\n")
    assert ".parquet" in erase(nilas, name, "--where", f"mail = '{MAIL}'")
    assert sorted(nilas.table(name).scan().to_arrow()["id"].to_pylist()) == [1, 2]
