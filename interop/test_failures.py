"""Bad input, a full disk and signals give one clear error, and leave the table and the spill directory as they were."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop.harness import telemetry
from interop.harness.nilas import local
from interop.harness.process import wait_until

# Runs a command whose writes fail once a file reaches a size, as they do on a full disk.
LIMITED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
os.execv(sys.argv[2], sys.argv[2:])
"""


@contextmanager
def unchanged(nilas):
    def state():
        files = {p for p in nilas.warehouse.rglob("*") if p.is_file() and not p.name.startswith("catalog.db")}
        return nilas.table("db.t").metadata_location, files

    before = state()
    yield
    assert state() == before
    assert list(nilas.spill.iterdir()) == []


def assert_one_error(stderr, *words):
    assert len(stderr.strip().splitlines()) == 1, stderr
    for word in words:
        assert word in stderr


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A file that does not fit the smallest budget."""
    path = tmp_path_factory.mktemp("logs") / "logs.parquet"
    pq.write_table(telemetry.generate(2_000_000), path, row_group_size=50_000)
    return path


@pytest.mark.parametrize(
    ("name", "good", "bad", "words"),
    [
        ("extra.csv", "1,a\n", "2,b,c\n", []),
        ("quote.csv", "1,a\n", '2,"b\n', []),
        ("type.csv", "1,a\n", "two,b\n", ["id", "two"]),
        ("null.csv", "1,a\n", ",b\n", ["id"]),
        ("syntax.jsonl", '{"id":1,"name":"a"}\n', '{"id":2,"name"\n', []),
        ("type.jsonl", '{"id":1,"name":"a"}\n', '{"id":"two"}\n', ["id", "two"]),
        ("null.jsonl", '{"id":1,"name":"a"}\n', '{"name":"b"}\n', ["id"]),
    ],
)
def test_a_bad_row_after_files_were_written(name, good, bad, words, nilas, tmp_path):
    nilas.run("create", "db.t", "--schema", "id long not null, name string", "--max-rows-per-file", 50_000)
    nilas.ingest("db.t", pa.table({"id": [0], "name": ["kept"]}))
    first = "id,name\n" if name.endswith(".csv") else good
    (tmp_path / name).write_text(first + good * 543_208 + bad)
    with unchanged(nilas):
        assert_one_error(nilas.run("ingest", "db.t", name, code=1).stderr, name, "543210", *words)


def test_a_truncated_parquet_file(nilas, tmp_path):
    rows = telemetry.generate(10_000)
    nilas.ingest("db.t", rows)
    pq.write_table(rows, tmp_path / "good.parquet")
    (tmp_path / "short.parquet").write_bytes((tmp_path / "good.parquet").read_bytes()[:-1000])
    with unchanged(nilas):
        assert_one_error(nilas.run("ingest", "db.t", "good.parquet", "short.parquet", code=1).stderr, "short.parquet")


@pytest.mark.parametrize("order", [[], ["--sort-by", telemetry.SORT_BY]], ids=["unsorted", "sorted"])
@pytest.mark.parametrize("damage", ["missing", "short", "garbled", "swapped"])
def test_compacting_a_damaged_data_file(damage, order, nilas):
    for seed in range(3):
        nilas.ingest("db.t", telemetry.generate(10_000 + seed, seed), *order)
    other, victim, _ = map(Path, nilas.data_files("db.t"))
    data = victim.read_bytes()
    victim.unlink()
    if damage != "missing":
        garbled = data[:50_000] + bytes(64) + data[50_064:]
        victim.write_bytes({"short": data[:-1000], "garbled": garbled, "swapped": other.read_bytes()}[damage])
    with unchanged(nilas):
        assert_one_error(nilas.run("compact", "db.t", code=1).stderr, victim.name)


def job(name, nilas, logs):
    """Prepares a table and returns the arguments of a long command on it."""
    for seed in range(8 if name == "compact" else 1):
        nilas.ingest("db.t", telemetry.generate(100_000, seed), "--sort-by", telemetry.SORT_BY)
    return {
        "ingest": ["ingest", "db.t", logs],
        "spilling ingest": ["ingest", "db.t", logs, "--memory=256MiB"],
        "compact": ["compact", "db.t"],
        "delete": ["delete", "db.t", "--where", "status = 500"],
    }[name]


@pytest.mark.parametrize("name", ["ingest", "spilling ingest", "compact", "delete"])
def test_a_full_disk(name, nilas, logs):
    args = job(name, nilas, logs)
    with unchanged(nilas):
        command = nilas.start(*args, under=[sys.executable, "-c", LIMITED, str(1 << 20)])
        _, stderr = command.communicate(timeout=120)
        assert command.returncode == 1
        assert_one_error(stderr.decode(), "file too large", str(nilas.directory))


def test_a_full_spill_disk_while_compacting(nilas, logs):
    nilas.run("ingest", "db.t", logs)
    nilas.run("alter", "db.t", "--sort-by", telemetry.SORT_BY)
    with unchanged(nilas):
        limited = [sys.executable, "-c", LIMITED, str(1 << 20)]
        command = nilas.start("compact", "db.t", "--rewrite-all", "--memory=256MiB", under=limited)
        _, stderr = command.communicate(timeout=120)
        assert command.returncode == 1
        assert_one_error(stderr.decode(), "file too large", str(nilas.spill))


def open_files(command):
    """Lists what a process has open. Spill files have no name in any directory."""
    assert command.poll() is None, "the command ended before it could be interrupted"
    try:
        return [os.readlink(fd) for fd in Path(f"/proc/{command.pid}/fd").iterdir()]
    except FileNotFoundError:
        return []


@pytest.mark.parametrize(
    ("name", "busy_with", "sent", "code"),
    [
        ("spilling ingest", "/spill/", signal.SIGINT, 130),
        ("spilling ingest", "/db/t/data/", signal.SIGTERM, 143),
        ("compact", "/db/t/data/", signal.SIGINT, 130),
    ],
)
def test_an_interrupt(name, busy_with, sent, code, nilas, logs):
    args = job(name, nilas, logs)
    with unchanged(nilas):
        command = nilas.start(*args, "--threads=1")
        wait_until(lambda: any(busy_with in path for path in open_files(command)), f"a file in {busy_with}")
        command.send_signal(sent)
        _, stderr = command.communicate(timeout=60)
        assert command.returncode == code
        assert_one_error(stderr.decode(), "interrupted")


def test_an_interrupt_while_waiting_for_input(nilas):
    nilas.run("create", "db.t", "--schema", "id long")
    with unchanged(nilas), nilas.start("ingest", "db.t", "-") as command:
        # More than a pipe holds, so the command has begun to read when this returns.
        command.stdin.write(b"id\n" + b"1234567\n" * 500_000)
        command.stdin.flush()
        command.send_signal(signal.SIGINT)
        assert command.wait(timeout=60) == 130


def test_a_closed_pipe_ends_a_scan_quietly(nilas):
    nilas.ingest("db.t", telemetry.generate(50_000))
    with nilas.start("scan", "db.t") as command:
        head = subprocess.run(["head", "-1"], stdin=command.stdout, capture_output=True, check=True)
        command.stdout.close()
        assert head.stdout.startswith(b"ts,service,")
        assert command.stderr.read() == b""
        assert command.wait(timeout=60) in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE)


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_manifest_is_named(kept, nilas):
    for _ in range(2):
        nilas.ingest("db.t", pa.table({"id": [1, 2]}))
    table = nilas.table("db.t")
    victim = Path(local(table.current_snapshot().manifests(table.io)[0].manifest_path))
    victim.write_bytes(victim.read_bytes()[: int(victim.stat().st_size * kept)])
    for command in (["scan", "--count"], ["compact"], ["delete", "--where", "id = 1"], ["rewrite-manifests"]):
        with unchanged(nilas):
            assert_one_error(nilas.run(*command, "db.t", code=1).stderr, victim.name)
