"""Backfilled tables, as Spark, PyIceberg, DuckDB and pyarrow read them."""

import shlex
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg import expressions as ice

from interop.harness import checks
from interop.harness.rows import assert_same_rows
from interop.test_compact_foreign import delete_by_equality


def chunks(files, columns):
    """Returns the stored bytes of some columns' chunks."""
    found = []
    for path in files:
        data, footer = Path(path).read_bytes(), pq.read_metadata(path)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema in columns:
                    start = chunk.dictionary_page_offset or chunk.data_page_offset
                    found.append((chunk.path_in_schema, data[start : start + chunk.total_compressed_size]))
    assert {name for name, _ in found} == set(columns)
    return sorted(found)


def backfill(nilas, rows, on):
    pq.write_table(rows, nilas.directory / "source.parquet")
    return nilas.json("backfill", "db.t", "--from=source.parquet", f"--on={on}")


@pytest.mark.parametrize("foreign", [False, True], ids=["own files", "no statistics or ids"])
def test_every_engine_finds_values_and_nulls(foreign, nilas, spark, duck):
    ids = range(3000)
    rows = pa.table({"id": ids, "text": [f"t{i}" if i % 30 else None for i in ids]})
    nilas.run("create", "db.t", "--schema=id long, text string", *([] if foreign else ["--sort-by=id"]))
    for first in 0, 1500:
        if foreign:
            path = nilas.directory / f"{first}.parquet"
            pq.write_table(rows.slice(first, 1500).select([1, 0]), path, row_group_size=400, write_statistics=False)
            nilas.run("add-files", "db.t", path)
        else:
            nilas.ingest("db.t", rows.slice(first, 1500))
    before = chunks(nilas.data_files("db.t"), ["id", "text"])

    want = rows.append_column("score", pa.array([i / 4 if i % 7 else None for i in ids]))
    assert backfill(nilas, want.select(["id", "score"]).drop_null(), "id")["files_spliced"] == 2
    files = nilas.data_files("db.t")
    assert chunks(files, ["id", "text"]) == before
    checks.assert_table_holds(nilas, spark, "db.t", want)
    checks.assert_files_hold(files, want)
    if not foreign:
        checks.assert_sort_first(nilas, "db.t", ["id"])
        checks.assert_metrics_true(nilas, "db.t")

    for sql, theirs, arrow in (
        ("text IS NULL", ice.IsNull("text"), pc.field("text").is_null()),
        ("score IS NULL", ice.IsNull("score"), pc.field("score").is_null()),
        ("id = 2222", ice.EqualTo("id", 2222), pc.field("id") == 2222),
        ("score = 400.25", ice.EqualTo("score", 400.25), pc.field("score") == 400.25),
    ):
        some = want.filter(arrow)
        assert some.num_rows > 0
        query = f"SELECT id, text, score FROM read_parquet(?) WHERE {sql}"
        for who, got in {
            "Nilas": nilas.scan("db.t", "--where", sql),
            "Spark": spark.table("db.t").where(sql).toArrow(),
            "PyIceberg": nilas.table("db.t").scan(theirs).to_arrow(),
            "DuckDB": duck.sql(query, params=[files]).to_arrow_table(),
            "pyarrow": pq.read_table(files, columns=want.column_names, filters=arrow),
        }.items():
            assert_same_rows(got, some, f"{who}, {sql}")


@pytest.mark.parametrize("version", [2, 3])
def test_deleted_rows_of_a_spark_table_stay_deleted(version, nilas, spark, tmp_path):
    spark.sql(f"""CREATE TABLE db.t (id bigint, part int) USING iceberg PARTITIONED BY (part) TBLPROPERTIES (
        'format-version' = '{version}', 'write.delete.mode' = 'merge-on-read')""")
    spark.sql("INSERT INTO db.t SELECT id, id % 2 FROM range(200)")
    spark.sql("DELETE FROM db.t WHERE id % 7 = 0")
    delete_by_equality(spark, "db.t", tmp_path / "keys.parquet", [2, 3, 4], (0, "part=0"))
    lineage = "SELECT id, _row_id FROM db.t"
    ids = spark.sql(lineage).toArrow() if version == 3 else None

    live = [i for i in range(200) if i % 7 and i not in (2, 4)]
    report = backfill(nilas, pa.table({"id": range(200), "label": [f"l{i}" for i in range(200)]}), "id")
    assert (report["rows_changed"], report["files_spliced"]) == (len(live), 2)
    # PyIceberg would refuse the table if an equality delete still applied.
    want = pa.table({"id": live, "part": [i % 2 for i in live], "label": [f"l{i}" for i in live]})
    checks.assert_table_holds(nilas, spark, "db.t", want)
    if ids is not None:
        assert_same_rows(spark.sql(lineage).toArrow(), ids, "Spark")
    spark.sql("DELETE FROM db.t WHERE label = 'l1'")
    checks.assert_table_holds(nilas, spark, "db.t", want.slice(1))


def test_rolled_files_get_a_column_and_updates_by_row_id(nilas, spark):
    nilas.ingest("db.t", pa.table({"id": range(250)}), "--format-version=3", "--max-rows-per-file=100")
    backfill(nilas, pa.table({"id": range(250), "n": range(250)}), "id")
    changed = [0, 99, 100, 101]
    report = backfill(nilas, pa.table({"_row_id": [*changed, 249], "n": [-1, None, -3, -4, 249]}), "_row_id")
    assert (report["rows_changed"], report["files_spliced"]) == (4, 2)

    values = dict(zip(changed, [-1, None, -3, -4], strict=True))
    want = pa.table({"id": range(250), "n": [values.get(i, i) for i in range(250)]})
    checks.assert_table_holds(nilas, spark, "db.t", want)
    checks.assert_files_hold(nilas.data_files("db.t"), want)
    lineage = spark.sql("SELECT id, _row_id, _last_updated_sequence_number FROM db.t ORDER BY id").collect()
    assert lineage == [(i, i, 3 if i in changed else 2) for i in range(250)]


@pytest.mark.parametrize("version", [2, 3])
def test_spliced_files_compact_with_two_gets(version, nilas_s3, s3_proxy):
    def noise(n):
        return pc.random(n, initializer=n)

    rows, flags = 60_000, ("--sort-by=id", f"--format-version={version}")
    parts = [pa.table({"id": range(i, 2 * rows, 2), "a": noise(rows), "z": noise(rows)}) for i in range(2)]
    for part in parts:
        nilas_s3.ingest("db.t", part, *flags)
    scores = pa.table({"id": range(2 * rows), "m": noise(2 * rows)})
    backfill(nilas_s3, scores, "id")

    files = nilas_s3.data_files("db.t")
    s3_proxy.requests.clear()
    assert nilas_s3.json("compact", "db.t", "--rewrite-all")["io"]["bytes_spilled"] == 0
    for file in files:
        assert [r.method for r in s3_proxy.requests if file.endswith(r.path)] == ["GET", "GET"]
    want = pa.concat_tables(parts).sort_by("id").append_column("m", scores["m"])
    assert nilas_s3.table("db.t").scan().to_arrow().equals(want)


def test_a_killed_run_repeats_only_its_unfinished_step(nilas, tmp_path):
    nilas.ingest("db.t", pa.table({"id": range(40)}), "--max-rows-per-file=10")
    (tmp_path / "program.py").write_text("""if True:
        import json, sys
        for line in sys.stdin:
            id = json.loads(line)["id"]
            print(id, file=open(sys.argv[1], "a"))
            if id == int(sys.argv[2]):
                sys.stdin.read()
                break
            print(json.dumps({"twice": 2 * id}))
    """)

    def command(log, stall):
        program = shlex.join([sys.executable, "program.py", log, str(stall)])
        return "backfill", "db.t", "--exec", program, "--exec-format=jsonl", "--select=id", "--commit-rows=1"

    with nilas.start(*command("first", 25)) as running:
        deadline = time.monotonic() + 60
        while len(nilas.table("db.t").snapshots()) < 3 and running.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        running.kill()
    assert nilas.json(*command("second", -1), "--resume")["rows_changed"] == 20
    assert (tmp_path / "second").read_text().split() == list(map(str, range(20, 40)))
    want = pa.table({"id": range(40), "twice": range(0, 80, 2)})
    assert_same_rows(nilas.table("db.t").scan().to_arrow(), want, "PyIceberg")
