"""Position deletes and deletion vectors that Nilas writes, in turn with Spark's."""

import pyarrow as pa
import pytest

from interop.harness import checks


@pytest.mark.parametrize("version", [2, 3])
def test_others_read_the_deletes_and_spark_goes_on_deleting(version, nilas, spark):
    rows = [{"id": i, "part": i % 2, "score": i % 5 or None} for i in range(3000)]
    schema = pa.schema([(name, pa.int64()) for name in rows[0]])
    flags = f"--format-version={version}", "--partition-by=part", "--set=write.delete.mode=merge-on-read"
    nilas.ingest("db.t", pa.Table.from_pylist(rows, schema), *flags)
    nilas.run("alter", "db.t", "--partition-by", "bucket(2, id)")

    def check(gone, report=None):
        before = len(rows)
        rows[:] = [row for row in rows if not gone(row)]
        assert report is None or report["rows_removed"] == before - len(rows) > 0
        checks.assert_table_holds(nilas, spark, "db.t", pa.Table.from_pylist(rows, schema))

    check(lambda r: r["score"] == 3 or r["id"] < 500, nilas.json("delete", "db.t", "--where=score = 3 OR id < 500"))
    spark.sql("DELETE FROM db.t WHERE id % 7 = 0")
    check(lambda r: r["id"] % 7 == 0)
    keys = "part,score\n0,1\n1,2\n1,\n"
    report = nilas.json("delete", "db.t", "--from=-", "--on=part,score", stdin=keys)
    check(lambda r: (r["part"], r["score"]) in [(0, 1), (1, 2)], report)

    files = spark.sql("SELECT file_format, spec_id, record_count FROM db.t.delete_files").collect()
    assert [(f.file_format, f.spec_id) for f in files] == [("PUFFIN" if version == 3 else "PARQUET", 0)] * 2
    assert sum(f.record_count for f in files) == 3000 - len(rows)
