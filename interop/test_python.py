"""The Python package, from the checkout and as it is installed."""

import gc
import logging
import os
import pickle
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

import nilas as py
from interop.harness import package, paths, process
from interop.harness.nilas import Nilas
from nilas import _binary


@pytest.fixture(autouse=True)
def environment(nilas, monkeypatch):
    """The package runs the binary of the tests, on the warehouse of `nilas`."""
    monkeypatch.chdir(nilas.directory)
    wanted = process.environment(nilas.env | {"NILAS_BIN": str(paths.binary())})
    for name in set(os.environ) - set(wanted):
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def children(monkeypatch):
    """Lists the processes that the package starts."""
    started = []

    class Noted(subprocess.Popen):
        def __init__(self, args, **options):
            super().__init__(args, **options)
            started.append(self)

    monkeypatch.setattr(_binary.subprocess, "Popen", Noted)
    return started


def ids(nilas, table="db.t"):
    return sorted(nilas.table(table).scan().to_arrow()["id"].to_pylist())


def reader_of(batches):
    return pa.RecordBatchReader.from_batches(pa.schema([("id", pa.int64())]), batches)


def batch(*values):
    return pa.record_batch({"id": values})


def script(source):
    """Starts Python in a process group of its own, as a shell would."""
    head = "import os, time, nilas, pyarrow as pa\nschema = pa.schema([('id', pa.int64())])\n"
    env, pipe = os.environ | {"PYTHONPATH": str(paths.ROOT / "python")}, subprocess.PIPE
    command = [sys.executable, "-c", head + source]
    return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True, process_group=0)


def test_a_git_url_installs_the_package_with_its_binary(nilas, tmp_path):
    clone, work = tmp_path / "clone", tmp_path / "work"
    tracked = process.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=paths.ROOT)
    for name in filter(lambda name: (paths.ROOT / name).is_file(), tracked.stdout.split("\0")):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(paths.ROOT / name, clone / name)
    for args in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"]):
        process.run(["git", *args], cwd=clone, env=nilas.env)
    python = package.install(tmp_path / "venv", f"git+{clone.as_uri()}#subdirectory=python")
    shutil.rmtree(clone)
    work.mkdir()
    code = "import nilas, nilas_spark, pyarrow as pa; nilas.ingest('t', pa.table({'a': [7]}))\n"
    code += "print(nilas.scan('t').read_all().to_pydict())"
    assert (
        process.run([python, "-c", code], cwd=work, env={"PATH": str(work), "HOME": str(work)}).stdout == "{'a': [7]}\n"
    )


def test_the_guide_runs_where_a_wheel_was_installed_and_nilas_is_not_on_path(tmp_path):
    wheel, work = package.wheel(tmp_path, release="v1.2.3"), tmp_path / "work"
    assert wheel.name.startswith("nilas-1.2.3-py3-none-")
    python = package.install(tmp_path / "venv", wheel)
    work.mkdir()

    guide = (paths.ROOT / "docs/python.md").read_text()
    code, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", guide, re.DOTALL)) for kind in ("python", "text"))
    bare = {"PATH": str(work), "HOME": str(work)}
    assert process.run([python, "-c", code], cwd=work, env=bare).stdout == shown
    assert process.run([python.parent / "nilas", "tables"], cwd=work, env=bare).stdout == "lab.squares\nshop.orders\n"
    assert "v1.2.3" in process.run([python.parent / "nilas", "--version"], cwd=work, env=bare).stdout
    plan = (
        "import nilas_spark; print(nilas_spark.compact(None, 'shop.orders', rewrite_all=True, dry_run=True)['tasks'])"
    )
    assert process.run([python, "-c", plan], cwd=work, env=bare).stdout == "1\n"

    right = "nilas.ingest('t', polars.DataFrame(), sort_by=['a']); nilas.scan('t', count=True).keys()"
    (work / "typed.py").write_text(f"import nilas, polars\n{right}\nnilas.compact('t', rewrite_all='yes')\n")
    check = [python, "-m", "mypy", "--ignore-missing-imports", "--no-error-summary", "typed.py"]
    (finding,) = process.run(check, code=1, cwd=work).stdout.splitlines()
    assert 'Argument "rewrite_all"' in finding


def test_a_pandas_frame_keeps_a_named_index_and_loses_row_numbers(nilas):
    frame = pd.DataFrame({"id": range(600_000), "kind": pd.Categorical(["a", "b"] * 300_000)})
    frame["note"] = pd.Series([None] * 599_999 + ["late"], dtype=object)
    py.ingest("db.t", frame[frame.id % 3 != 0])
    rows = nilas.table("db.t").scan().to_arrow()
    assert (rows.column_names, len(rows), rows["note"].drop_null().to_pylist()) == (list(frame), 400_000, ["late"])
    py.ingest("db.sums", frame.groupby("kind")[["id"]].max())
    assert py.scan("db.sums").read_all().to_pydict() == {"kind": ["a", "b"], "id": [599_998, 599_999]}
    py.ingest("db.kept", frame[:2].set_index("id", drop=False))
    assert py.scan("db.kept").schema.names == list(frame)
    assert "no rows" in py.ingest("db.t", frame[:0][["id"]])["nothing_to_do"]


def test_a_large_polars_frame_is_sent_once_in_small_batches(nilas):
    from nilas import _arrow

    text = pl.int_range(300_000).cast(pl.String).str.pad_start(40, "x")
    frame = pl.select(id=pl.int_range(300_000), text=text, inner=pl.struct(tags=pl.concat_list(text)))
    with open("sent", "wb") as file:
        _arrow.write(frame, file)
    sent = list(pa.ipc.open_stream("sent"))
    assert max(part.nbytes for part in sent) < 6 << 20
    assert os.path.getsize("sent") < 40 << 20
    py.ingest("db.t", frame)
    assert pl.DataFrame(py.scan("db.t")).equals(frame)


def test_a_source_is_read_on_the_callers_thread(nilas):
    cursor = sqlite3.connect(":memory:").execute("VALUES (1), (2)")
    py.ingest("db.t", reader_of(batch(*row) for row in cursor))
    assert ids(nilas) == [1, 2]


def test_a_source_that_raises_commits_nothing(nilas, children):
    def failing():
        yield batch(*range(500_000))
        raise ZeroDivisionError

    py.ingest("db.t", batch(-1))
    with pytest.raises(ZeroDivisionError):
        py.ingest("db.t", reader_of(failing()), overwrite=True)
    assert [child.returncode for child in children] == [0, 143]
    assert ids(nilas) == [-1]


def test_the_death_of_python_between_batches_commits_nothing(nilas):
    py.ingest("db.t", batch(-1))
    dying = script(
        "def rows():\n  yield pa.record_batch({'id': range(500000)})\n  os.kill(os.getpid(), 9)\n"
        "nilas.ingest('db.t', pa.RecordBatchReader.from_batches(schema, rows()))"
    )
    dying.communicate()

    def group_is_gone():
        stats = (stat.read_text().rpartition(")")[2].split() for stat in Path("/proc").glob("[0-9]*/stat"))
        try:
            return not any(state != "Z" and int(group) == dying.pid for state, _, group, *_ in stats)
        except OSError:
            return False

    process.wait_until(group_is_gone, "the command to end")
    assert (dying.returncode, ids(nilas)) == (-9, [-1])


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_stops_a_stream_and_says_what_it_committed(nilas, send):
    stream = script(
        "def rows():\n  yield pa.record_batch({'id': [1, 2]})\n  time.sleep(600)\n"
        "source = pa.RecordBatchReader.from_batches(schema, rows())\n"
        "nilas.ingest('db.t', source, commit_rows=2, on_report=lambda report: print('committed', flush=True))"
    )
    assert stream.stdout.readline() == "committed\n"
    send(stream.pid, signal.SIGINT)
    said = stream.communicate()[1]
    assert re.search(r'KeyboardInterrupt\nnilas ingest had committed .*"rows_added": 2', said)
    with pytest.raises(ProcessLookupError):
        os.killpg(stream.pid, 0)
    assert (ids(nilas), list(nilas.spill.iterdir())) == ([1, 2], [])


def test_ctrl_c_ends_the_wait_for_a_command_when_polars_is_loaded(nilas):
    py.ingest("db.t", batch(1))
    waiting = script("import polars\nnilas.maintain('db.t', every='1h', on_report=lambda _: print('up', flush=True))")
    try:
        assert waiting.stdout.readline() == "up\n"
        os.kill(waiting.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in waiting.communicate(timeout=60)[1]
    finally:
        if waiting.poll() is None:
            os.killpg(waiting.pid, signal.SIGKILL)


def test_the_reports_of_a_stream_add_up(nilas):
    seen = []
    total = py.ingest(
        "db.t", reader_of([batch(1, 2, 3, 4, 5)]), commit_rows=2, offset_column="id", on_report=seen.append
    )
    assert [report["rows_added"] for report in seen] == [2, 2, 1]
    assert (total["rows_added"], total["commits"], total["created"], total["offsets"]) == (5, 3, True, {"": 5})
    assert total["snapshot_id"] == str(nilas.table("db.t").current_snapshot().snapshot_id)
    assert total["io"]["puts"] == sum(report["io"]["puts"] for report in seen)


def test_a_dropped_reader_stops_its_command(nilas, children):
    py.ingest("db.t", batch(*range(2_000_000)))
    unread, begun = py.scan("db.t"), py.scan("db.t")
    begun.read_next_batch()
    assert [child.poll() for child in children] == [0, None, None]
    del unread, begun
    gc.collect()
    assert None not in [child.returncode for child in children]


def test_a_scan_that_fails_midway_raises(nilas):
    for start in range(0, 600_000, 200_000):
        py.ingest("db.t", batch(*range(start, start + 200_000)))
    last = py.splits("db.t", split_size=1)["splits"][-1]
    (first,) = py.scan(split=last, limit=1).read_all()["id"].to_pylist()
    lost = py.scan("db.t", select=["_file"], where=f"id = {first}").read_all()["_file"][0].as_py()
    os.remove(lost.removeprefix("file://"))
    with pytest.raises(py.FailedError, match=Path(lost).name):
        py.scan("db.t", threads=1).read_all()
    with pytest.raises(py.DamagedError) as damage:
        py.verify("db.t")
    assert Path(lost).name in str(damage.value.report["problems"])


def test_errors_have_the_kind_of_their_exit_code(nilas):
    py.ingest("db.t", batch(1))
    with pytest.raises(py.UsageError, match="at least 256 MiB"):
        py.compact("db.t", memory=1000)
    with pytest.raises(py.FailedError, match="--help"):
        py.scan("--help")
    with pytest.raises(py.FailedError, match="--evolve-schema"):
        py.ingest("db.t", pa.table({"id": range(2_000_000), "other": range(2_000_000)}))
    with pytest.raises(TypeError, match="as a data frame"):
        py.ingest("db.t", [{"id": 2}])
    py.delete("db.t", where="id = 1", branch="audit")
    py.ingest("db.t", batch(2))
    with pytest.raises(py.ConflictError) as conflict:
        py.publish("db.t", "audit")
    copy = pickle.loads(pickle.dumps(conflict.value))
    assert (type(copy), copy.exit_code, str(copy)) == (py.ConflictError, 3, str(conflict.value))
    Path("bad.csv").write_text("id\n3\nx\n")
    with pytest.raises(py.PartlyDoneError) as partly:
        py.ingest("db.t", "bad.csv", commit_rows=1)
    assert [report["rows_added"] for report in partly.value.reports] == [1]


def test_names_paths_and_values_stay_what_they_are(nilas, caplog):
    odd = {"Price, net": [1], 'say "hi"': [2], "-x": [3], "a=b": [4]}
    py.ingest("db.t", pa.table(odd), set={"comment": "a=b, c"}, sort_by=['"-x" desc'])
    assert py.scan("db.t", select=list(odd)[::-1]).read_all().to_pydict() == odd
    assert nilas.table("db.t").properties["comment"] == "a=b, c"
    Path("db.t").write_text("id\n7\nseven\n")
    with caplog.at_level(logging.WARNING, "nilas"):
        py.ingest("db.u", [Path("db.t")], schema=["id long"], rejects=Path("bad rows.jsonl"))
    assert ids(nilas, "db.u") == [7]
    assert "bad rows.jsonl" in caplog.text
    assert py.scan("db.u", as_of=datetime.now(UTC), count=True)["rows"] == 1
    assert py.expire("db.u", older_than=timedelta(days=1))["snapshots_expired"] == 0


def test_update_takes_python_values(nilas):
    values = {
        "a=b": "it's null",
        "text": "null",
        "at": datetime(2026, 1, 2, 3, 4, 5, 6, UTC),
        "day": date(2026, 1, 2),
        "price": Decimal("1E+3"),
        "ratio": float("-inf"),
        "raw": b"\0\xff",
        "flag": False,
        "n": -3,
        "2x": 1,
        "null": 2,
    }
    rows = pa.Table.from_pylist([values]).drop("price").append_column("price", pa.nulls(1, pa.decimal128(9, 2)))
    py.ingest("db.t", rows)
    py.update("db.t", dict.fromkeys(values), where="true")
    assert py.scan("db.t").read_all().to_pylist() == [dict.fromkeys(values)]
    py.update("db.t", values, where="true")
    assert nilas.table("db.t").scan().to_arrow().to_pylist() == [values]
    with pytest.raises(py.FailedError, match="column text"):
        py.update("db.t", {"text": b"ab"}, where="true")
    py.update("db.t", {"text": pd.NaT, "n": pd.NA}, where="true")
    assert py.scan("db.t", select=["text", "n"]).read_all().to_pylist() == [{"text": None, "n": None}]
    with pytest.raises(TypeError, match="None"):
        py.alter("db.t", set={"comment": None})


def test_tasks_and_results_pass_as_objects(nilas):
    for name in ("db.t", "db.t", "db.u"):
        py.ingest(name, batch(1))
    py.compact("db.t", rewrite_all=True, write_plan="plan.jsonl")
    assert py.task_commit("db.t", py.task_run("plan.jsonl"))["files_removed"] == 2
    assert sorted(report["table"] for report in py.maintain(all_tables=True)) == ["db.t", "db.u"]


def test_secrets_are_not_on_the_command_line(nilas_s3, children):
    py.ingest("db.t", batch(1), config=nilas_s3.config)
    table = nilas_s3.table("db.t")
    py.ingest(table, batch(2))
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 2]
    assert table.location().startswith("s3://")
    assert not any(nilas_s3.config["s3.secret-access-key"] in " ".join(child.args) for child in children)
    assert len(children) == 2


def test_a_pyiceberg_table_stands_for_its_catalog(nilas, rest, tmp_path):
    catalog = Nilas(tmp_path / "other", rest.config()).pyiceberg()
    catalog.create_namespace_if_not_exists("python")
    table = catalog.create_table("python.t", batch(1).schema)
    py.ingest("db.t", batch(1, 2))
    py.ingest(table, nilas.table("db.t"))
    py.ingest(table, table)
    py.delete(table, from_=batch(1), on=["id"])
    assert table.scan().to_arrow()["id"].to_pylist() == [2, 2]
    assert py.scan(table, count=True)["rows"] == 2
    fixed = StaticTable.from_metadata(table.metadata_location)
    assert py.scan(fixed, count=True)["rows"] == 2
    for wrong in (lambda: py.compact(table, warehouse="x"), lambda: py.compact(fixed)):
        with pytest.raises(py.UsageError, match="catalog"):
            wrong()
