"""The parts of nilas_spark that need no cluster."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nilas_spark
from interop.harness import paths
from nilas_spark import NilasError, _binary, _compact
from nilas_spark._settings import Settings
from nilas_spark._source import Reader, Scan


@pytest.fixture
def reader(nilas, monkeypatch):
    """Makes readers as Spark would."""
    monkeypatch.setenv("NILAS_BIN", str(paths.binary()))

    def make(source, **options):
        scan = Scan.parse({"path": str(source), "warehouse": str(nilas.warehouse), **options}, _binary.on_driver())
        return Reader(scan, scan.columns(), None)

    return make


def read(reader):
    return [row for split in reader.partitions() for batch in reader.read(split) for row in batch.to_pylist()]


def test_the_columns_of_a_text_file_are_those_of_all_its_rows(reader, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1}\n' * 2_000_000 + '{"id": 2, "late": true}\n')
    assert reader(tmp_path / "a.jsonl").columns.names == ["id", "late"]


def test_the_options_that_errors_advise_are_taken(reader, tmp_path):
    (tmp_path / "t" / "_delta_log").mkdir(parents=True)
    (tmp_path / "t" / "_delta_log" / "00000000000000000000.json").write_text("{}")
    pq.write_table(pa.table({"n": [1, 2]}), tmp_path / "t" / "a.parquet")
    with pytest.raises(NilasError, match="unsafe-plain-files"):
        reader(tmp_path / "t")
    assert read(reader(tmp_path / "t", **{"unsafe-plain-files": "true", "by-value": "n"})) == [{"n": 1}, {"n": 2}]


def test_a_branch_is_read(reader, nilas):
    nilas.ingest("db.t", pa.table({"id": [1]}))
    nilas.run("branch", "db.t", "old")
    nilas.ingest("db.t", pa.table({"id": [2]}))
    assert read(reader("db.t", branch="old")) == [{"id": 1}]


def test_a_split_reports_its_size_and_a_broken_one_its_file(reader, nilas):
    for _ in range(2):
        nilas.ingest("db.t", pa.table({"id": [1]}))
    files, table = nilas.data_files("db.t"), reader("db.t")
    (split,) = table.partitions()
    assert (split.file_count, split.total_size) == (2, sum(pa.OSFile(file).size() for file in files))
    assert read(reader("db.t", where="id = 2")) == []
    for file in reversed(files):
        shutil.move(file, file + ".gone")
        with pytest.raises(NilasError, match=file):
            list(table.read(split))


def test_a_table_whose_columns_changed_is_to_be_loaded_again(reader, nilas):
    nilas.ingest("db.t", pa.table({"a": [1], "b": [2]}))
    table = reader("db.t")
    nilas.run("alter", "db.t", "--add-column", "c int")
    assert read(table) == [{"a": 1, "b": 2}]
    nilas.run("alter", "db.t", "--drop-column", "b")
    with pytest.raises(NilasError, match="load it again"):
        table.partitions()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "x.csv"}, "no option output"),
        ({"config.s3.secret-access-key": "hunter2"}, "holds a secret"),
        ({"config": "token=hunter2"}, "holds a secret"),
        ({"config": "token:hunter2"}, "takes key=value"),
        ({"config.s3.sse.type": "custom", "config.s3.sse.key": "hunter2"}, "holds a secret"),
        ({"config.uri": "postgresql://me:hunter2@127.0.0.1/db"}, "holds a secret"),
        ({"where": "nope = 1"}, 'no column "nope"'),
    ],
)
def test_bad_options_are_refused(reader, nilas, options, message):
    nilas.ingest("db.t", pa.table({"id": [1]}))
    with pytest.raises(NilasError, match=message) as failure:
        reader("db.t", **options)
    assert "hunter2" not in str(failure.value)


def test_the_id_of_a_kms_key_reaches_the_executors():
    settings = Settings(config={"s3.sse.type": "kms", "s3.sse.key": "alias/lake"})
    assert "--config=s3.sse.key=alias/lake" in settings.for_executor()


def test_a_commit_that_was_killed_is_settled_by_a_repeat(nilas, tmp_path):
    nilas.ingest("db.t", pa.table({"id": [1]}))
    planned = nilas.json("compact", "db.t", "--rewrite-all", "--write-plan", "plan.jsonl")
    result = nilas.run("task", "run", stdin=(nilas.directory / "plan.jsonl").read_text()).stdout
    # The first time, it commits and dies before it has told anyone.
    script = tmp_path / "dying"
    real = f'"{paths.binary()}" "$@"'
    script.write_text(f'#!/bin/sh\n[ -e "$0.once" ] && exec {real}\n{real} > "$0.once"\nkill -9 $$\n')
    script.chmod(0o755)
    report = _compact._first_report(planned, 1, dry_run=False)
    job = _compact._Job(_binary.Binary(str(script)), "db.t", Settings(nilas.warehouse), False, report)
    job.commit([result.encode()])
    assert job.finish()["tasks_committed"] == 1
    assert len(nilas.table("db.t").snapshots()) == 2


def test_a_source_is_never_taken_for_a_flag(reader):
    with pytest.raises(NilasError, match="--help"):
        reader("--help")


def test_a_wrong_nilas_bin_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("NILAS_BIN", str(tmp_path / "nothing"))
    with pytest.raises(NilasError, match=f"NILAS_BIN is {tmp_path}/nothing"):
        nilas_spark.compact(None, "db.t")


def test_an_executor_gets_the_endpoint_of_the_plan_unless_it_has_its_own(monkeypatch):
    work = b'{"storage": {"endpoint": "http://127.0.0.1:1"}}'
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    assert Settings().for_executor(work) == ["--config=s3.endpoint=http://127.0.0.1:1"]
    assert Settings(config={"s3.endpoint": "own"}).for_executor(work) == ["--config=s3.endpoint=own"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:2")
    assert Settings().for_executor(work) == []


def test_a_missing_binary_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("NILAS_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NilasError, match="the nilas binary is missing"):
        nilas_spark.compact(None, "db.t")
