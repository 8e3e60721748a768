"""The embedded catalog, real PostgreSQL and the reference REST server: chores, races and lost replies."""

import shlex
import subprocess
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest

from interop.harness import proxy
from interop.harness import spark as spark_peer
from interop.harness.nilas import Nilas, local
from interop.harness.proxy import Fault
from interop.harness.rows import assert_same_rows

WRITERS, COMMITS, ROWS = 8, 10, 6


@pytest.fixture(params=["embedded", "postgres", "rest"])
def nilas(request, tmp_path):
    if request.param == "postgres":
        return Nilas(tmp_path, request.getfixturevalue("postgres").config(tmp_path / "warehouse"))
    return Nilas(tmp_path, request.getfixturevalue("rest").config() if request.param == "rest" else {})


@pytest.fixture
def namespace():
    return "ns" + uuid.uuid4().hex


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


def test_a_new_table_under_the_old_name_spares_a_renamed_one(nilas, namespace):
    old, new = f"{namespace}.t", f"{namespace}x.u"
    nilas.ingest(old, ids(1))
    nilas.run("rename", old, new)
    nilas.ingest(old, ids(2))
    assert "already exists" in nilas.run("rename", old, new, code=1).stderr
    assert nilas.table(old).location() != nilas.table(new).location()
    for name in old, new:
        assert nilas.json("orphans", name, "--delete", "--older-than=0s", "--unsafe-recent")["orphans"] == 0
    nilas.run("drop", old, "--purge")
    nilas.table(new).append(ids(3))
    assert_same_rows(nilas.scan(new), ids(1, 3))


def test_shares_tables_with_pyiceberg(nilas, namespace):
    ours, theirs, catalog = f"{namespace}.inner.ours", f"{namespace}.theirs", nilas.pyiceberg()
    catalog.create_namespace(namespace)
    catalog.create_table(theirs, ids().schema).append(ids(1))
    nilas.ingest(ours, ids(1))
    assert nilas.run("tables", namespace).stdout.split() == [ours, theirs]
    assert catalog.list_tables(f"{namespace}.inner") == [tuple(ours.split("."))]
    for name in (ours, theirs):
        nilas.ingest(name, ids(2, 3))
        nilas.table(name).append(ids(4))
        nilas.run("alter", name, "--sort-by", "id desc", "--set", "owner=tests")
        nilas.run("tag", name, "before")
        nilas.run("delete", name, "--where", "id = 2")
        nilas.run("compact", name)
        table = nilas.table(name)
        assert_same_rows(table.scan().to_arrow(), ids(4, 3, 1), ordered=True)
        assert table.properties["owner"] == "tests"
        nilas.run("rollback", name, "--snapshot", table.snapshot_by_name("before").snapshot_id)
        assert_same_rows(nilas.table(name).scan().to_arrow(), ids(1, 2, 3, 4))

    metadata = nilas.table(ours).metadata_location
    nilas.run("drop", ours)
    assert not catalog.table_exists(ours)
    nilas.run("register", f"{namespace}.again", metadata)
    assert_same_rows(nilas.table(f"{namespace}.again").scan().to_arrow(), ids(1, 2, 3, 4))
    nilas.run("drop", f"{namespace}.again", "--purge")
    assert list(Path(local(metadata)).parents[1].rglob("*.parquet")) == []


def test_racing_writers_some_killed_and_a_compactor(nilas, namespace):
    name = f"{namespace}.t"
    definition = ["--partition-by=part", "--sort-by=batch", "--set=commit.manifest.min-count-to-merge=5"]
    nilas.run("create", name, "--schema", "batch long, part long", *definition)
    acknowledged, killed, finished = [], [], threading.Event()

    def write(writer):
        rng, usual = Random(writer), 1.0
        for batch in range(writer * COMMITS, (writer + 1) * COMMITS):
            rows = "batch,part\n" + "".join(f"{batch},{i % 2}\n" for i in range(ROWS))
            # The end of a run is where it commits.
            patience = usual * rng.uniform(0.4, 1) if batch % 5 in (2, 4) else None
            start, command = time.monotonic(), nilas.start("ingest", name, "-")
            try:
                _, stderr = command.communicate(rows.encode(), patience)
            except subprocess.TimeoutExpired:
                command.kill()
                _, stderr = command.communicate()
            assert command.returncode in (0, -9), stderr
            if command.returncode == 0:
                usual = time.monotonic() - start
            (killed if command.returncode else acknowledged).append(batch)

    def compact():
        commits = 0
        while not finished.is_set():
            commits += nilas.json("compact", name)["snapshot_id"] is not None
        return commits

    with ThreadPoolExecutor(WRITERS + 1) as pool:
        compactor = pool.submit(compact)
        try:
            list(pool.map(write, range(WRITERS)))
        finally:
            finished.set()
    assert compactor.result() > 0
    assert killed

    table = nilas.table(name)
    rows = table.scan().to_arrow()
    present = Counter(rows["batch"].to_pylist())
    assert set(acknowledged) <= present.keys() <= {*acknowledged, *killed}
    assert set(present.values()) == {ROWS}
    assert table.current_snapshot().summary["total-records"] == str(rows.num_rows)
    assert sum(s.summary.operation.value == "append" for s in table.snapshots()) == len(present)
    assert_same_rows(nilas.scan(name), rows)


@pytest.mark.parametrize("nilas", ["embedded"], indirect=True)
def test_rows_deleted_beside_a_compactor_stay_deleted(nilas):
    nilas.ingest("db.t", ids(*range(1000)), "--sort-by=id")
    finished = threading.Event()

    def churn():
        added = 1000
        while not finished.is_set():
            nilas.ingest("db.t", ids(added))
            added += 1
            assert nilas.run("compact", "db.t", code=None).code in (0, 3)
        return added

    def delete(row):
        done = nilas.run("delete", "db.t", "--where", f"id = {row}", code=None)
        assert done.code in (0, 3), done.stderr
        return done.code == 0

    with ThreadPoolExecutor(3) as pool:
        churning = pool.submit(churn)
        try:
            deleted = {row for row, landed in enumerate(pool.map(delete, range(60))) if landed}
        finally:
            finished.set()
    assert deleted
    assert_same_rows(nilas.table("db.t").scan().to_arrow(), ids(*set(range(churning.result())) - deleted))


@pytest.mark.parametrize("nilas", ["rest"], indirect=True)
@pytest.mark.parametrize("version", [2, 3])
def test_shares_a_rest_table_with_spark(version, nilas, namespace, shared_spark):
    name, spark = f"{namespace}.t", spark_peer.attach(shared_spark, nilas)
    nilas.ingest(name, ids(1, 2, 3), "--partition-by=truncate(10, id)", "--format-version", version)
    spark.sql(f"INSERT INTO {name} VALUES (4), (15)")
    nilas.run("delete", name, "--where", "id = 2")
    nilas.run("alter", name, "--add-column", "note string", "--partition-by", "bucket(2, id)")
    spark.sql(f"INSERT INTO {name} VALUES (5, 'new')")
    nilas.run("compact", name, "--rewrite-all")
    want = pa.table({"id": [1, 3, 4, 15, 5], "note": [None] * 4 + ["new"]})
    assert_same_rows(spark.table(name).toArrow(), want)


@pytest.fixture
def flaky(rest, tmp_path, namespace):
    """Returns the command and the proxy before its REST catalog, and the name of a table with one row."""
    with proxy.serve(rest.port) as server:
        nilas, name = Nilas(tmp_path, rest.config(server.port)), f"{namespace}.t"
        nilas.ingest(name, ids(1), *(f"--set=commit.status-check.{end}-wait-ms=10" for end in ("min", "max")))
        server.requests.clear()
        yield nilas, server, name


def break_first_commit(server, fault, afterwards=None):
    def choose(request):
        if any(earlier.method == "POST" for earlier in server.requests):
            return afterwards
        return fault if request.method == "POST" else None

    server.fault = choose


@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Fault.CUT])
def test_a_commit_whose_reply_is_lost_is_done(fault, flaky):
    nilas, server, name = flaky
    break_first_commit(server, fault)
    report = nilas.ingest(name, ids(2))
    assert [r.fault for r in server.requests if r.method == "POST"] == [fault]
    table = nilas.table(name)
    assert report["snapshot_id"] == str(table.current_snapshot().snapshot_id)
    assert_same_rows(table.scan().to_arrow(), ids(1, 2))


@pytest.mark.parametrize(("fault", "rows"), [(Fault.LOSE_REPLY, [1, 2]), (Fault.LOSE_REQUEST, [1])])
def test_a_commit_that_cannot_be_settled_exits_4_and_deletes_nothing(fault, rows, flaky):
    nilas, server, name = flaky
    break_first_commit(server, fault, afterwards=Fault.LOSE_REQUEST)
    failure = nilas.ingest(name, ids(2), code=4)
    assert failure["exit_code"] == 4
    server.fault = lambda _: None
    table = nilas.table(name)
    assert_same_rows(table.scan().to_arrow(), ids(*rows))
    location = Path(local(table.location()))
    assert [len(list(location.rglob(pattern))) for pattern in ("*.parquet", "*.avro")] == [2, 4]
    for _ in range(2):
        nilas.run(*shlex.split(failure["rerun"])[1:], stdin="id\n2\n")
        assert_same_rows(nilas.table(name).scan().to_arrow(), ids(1, 2))
