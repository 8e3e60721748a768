"""Loads records from a real broker and from a file, and the appends also with Iceberg's sink for Kafka Connect."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pyspark

from bench._datasets import TABLE
from bench.harness import Bench, Timing
from interop.harness import duck, kafka, paths, process, telemetry
from interop.harness.kafka import Kafka
from interop.harness.nilas import Nilas
from interop.harness.process import Run

TARGET = 1.5
PARTITIONS = 4
COMPACT = ",", ":"
PRODUCER = {"compression.type": "lz4", "linger.ms": 50}


def _digest(nilas: Nilas) -> object:
    rows = nilas.scan(TABLE)
    return duck.connect().register("rows", rows).execute("SELECT count(*), sum(hash(rows)) FROM rows").fetchall()


def _race(bench: Bench, case: str, count: int, file: Path, url: str, verb: str, *flags: object) -> tuple[Nilas, Timing]:
    """Loads the file and the topic into new tables, and returns the command and the run that loaded the topic."""
    ours, plain = bench.nilas(bench.work / "topic"), bench.nilas(bench.work / "file")

    def load(nilas: Nilas, *source: object) -> Run:
        shutil.rmtree(nilas.warehouse, ignore_errors=True)
        return nilas.run(verb, TABLE, *source, *flags)

    topic, stored = bench.race({"Nilas": lambda: load(ours, url, "--until-end"), "a file": lambda: load(plain, file)})
    if _digest(ours) != _digest(plain):
        raise AssertionError("the rows from the topic and from the file differ")
    name = f"{count:,} {case} from Kafka: CPU time over a file's"
    bench.figure(name, topic.cpu / stored.cpu, "x", at_most=TARGET, run=topic, peer=stored)
    bench.figure("the same: records a second", round(count / topic.wall))
    bench.peak("the same", topic, at_most=1024)
    small = bench.record("Nilas", load(ours, url, "--until-end", "--memory", "256MiB"))
    bench.peak("the same at --memory 256MiB", small, at_most=256)
    return ours, topic


def _connect_jars(directory: Path) -> None:
    copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    places = [f"-DoutputDirectory={directory}", f"-DmarkersDirectory={directory}/markers"]
    process.run(["mvn", "--quiet", "--batch-mode", "--file", paths.ROOT / "bench/connect/pom.xml", *places, copy])


def _connect(bench: Bench, broker: Kafka, topic: str, nilas: Nilas, count: int) -> Run:
    """Runs a standalone worker until the table has all rows. The times include the worker's start."""
    broker.create("control-iceberg")
    address = f"http://{process.LOOPBACK}:{process.free_ports(1)[0]}"
    worker = {
        "bootstrap.servers": broker.address,
        "listeners": address,
        "offset.storage.file.filename": nilas.directory / "offsets",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
    }
    sink = {
        "name": "sink",
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": bench.threads,
        "topics": topic,
        "iceberg.tables": TABLE,
        "iceberg.control.commit.interval-ms": 3000,
        "iceberg.kafka.auto.offset.reset": "earliest",
        "iceberg.catalog": "default",
        "iceberg.catalog.catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
        "iceberg.catalog.uri": f"jdbc:sqlite:{nilas.warehouse}/catalog.db",
        "iceberg.catalog.jdbc.schema-version": "V1",
        "iceberg.catalog.warehouse": nilas.warehouse.as_uri(),
    }
    for name, settings in ("worker", worker), ("sink", sink):
        (nilas.directory / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    jars = sorted(bench.cached("kafka-connect-3.9.1-iceberg-1.12.0", _connect_jars).glob("*.jar"))
    jars += (Path(pyspark.__file__).parent / "jars").glob("hadoop-client-*.jar")
    java = ["java", "-Xmx2g", "-cp", os.pathsep.join(map(str, jars))]
    command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", "worker", "sink"]
    log, began = nilas.directory / "worker.log", time.monotonic()

    def loaded() -> bool:
        time.sleep(0.5)
        if child.poll() is not None:
            raise RuntimeError(f"Kafka Connect exited:\n{log.read_text()[-2000:]}")
        with suppress(OSError), urlopen(f"{address}/connectors/sink/status", timeout=5) as reply:
            for task in json.load(reply)["tasks"]:
                if task["state"] == "FAILED":
                    raise RuntimeError(f"a task of Kafka Connect failed:\n{task['trace']}")
        return int(nilas.run("scan", TABLE, "--count").stdout) >= count

    with log.open("wb") as out:
        child = subprocess.Popen(command, stdout=out, stderr=out, cwd=nilas.directory, env=process.environment())
    try:
        process.wait_until(loaded, "Kafka Connect to commit all rows", timeout=600)
        wall = time.monotonic() - began
        peak = next(line for line in Path(f"/proc/{child.pid}/status").read_text().splitlines() if "VmHWM" in line)
    finally:
        before = os.times()
        child.kill()
        child.wait()
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(0, b"", "", wall, cpu, int(peak.split()[1]) << 10)


def appends(bench: Bench) -> None:
    count, file = bench.scaled(500_000), bench.work / "rows.jsonl"
    duck.connect().register("generated", telemetry.generate(count)).execute(f"COPY generated TO '{file}' (FORMAT json)")
    with kafka.serve(bench.work) as broker, file.open("rb") as lines:
        url = broker.create("appends", PARTITIONS)
        messages = ({"topic": "appends", "partition": n % PARTITIONS, "value": v.strip()} for n, v in enumerate(lines))
        broker.send(messages, PRODUCER)
        ours, topic = _race(bench, "JSON records", count, file, url, "ingest")
        if sys.platform != "linux":  # The worker's memory is read from /proc.
            return
        theirs = bench.nilas(bench.work / "connect")
        theirs.run("create", TABLE, "--like", file)
        sink = bench.record("Kafka Connect", _connect(bench, broker, "appends", theirs, count))
    if _digest(theirs) != _digest(ours):
        raise AssertionError("the rows of Nilas and Kafka Connect differ")
    bench.compare("the same", topic, sink)
    bench.figure("the same: Kafka Connect's CPU time over Nilas's", sink.cpu / topic.cpu, "x")


def _struct(field: str, types: dict[str, str]) -> dict[str, object]:
    fields = [{"type": kind, "optional": name != "id", "field": name} for name, kind in types.items()]
    return {"type": "struct", "fields": fields, "optional": True, "field": field}


def _events(count: int) -> Iterator[tuple[int, str]]:
    """Yields the key and the text of change events with schemas, of which one in ten deletes."""
    row = {"id": "int64", "customer": "int64", "status": "string", "amount": "double", "note": "string"}
    source = {"connector": "postgresql", "name": "shop", "db": "shop", "schema": "public", "table": "orders"}
    origin = dict.fromkeys(source, "string") | {"lsn": "int64", "ts_ms": "int64"}
    parts = [_struct("before", row), _struct("after", row), _struct("source", origin)]
    schema = json.dumps({"type": "struct", "fields": [*parts, {"type": "string", "field": "op"}]}, separators=COMPACT)
    rng = random.Random(1)
    for n in range(count):
        key = rng.randrange(1 + count // 2)
        event: dict[str, object] = {"before": {"id": key}, "after": None, "op": "d"}
        if rng.random() >= 0.1:
            values = [key, rng.randrange(10**5), rng.choice(["new", "paid", "sent"]), n / 4, rng.randbytes(16).hex()]
            event = {"before": None, "after": dict(zip(row, values, strict=True)), "op": "u"}
        event["source"] = source | {"lsn": 10**7 + 64 * n, "ts_ms": 1_767_225_600_000 + n}
        yield key, f'{{"schema":{schema},"payload":{json.dumps(event, separators=COMPACT)}}}'


def debezium(bench: Bench) -> None:
    count, file = bench.scaled(300_000), bench.work / "events.jsonl"
    with kafka.serve(bench.work) as broker:
        url = broker.create("orders", PARTITIONS)
        with file.open("w") as out:

            def messages() -> Iterator[dict[str, object]]:
                for key, event in _events(count):
                    print(event, file=out)
                    yield {"topic": "orders", "partition": key % PARTITIONS, "key": {"id": key}, "value": event}

            broker.send(messages(), PRODUCER)
        # A table that is loaded from several partitions gets this column anyway.
        flags = ["--key", "id", "--input-format", "debezium-json", "--schema", "__source_lsn long"]
        _race(bench, "Debezium events", count, file, url, "upsert", *flags)


PARTS = {"appends": appends, "debezium": debezium}
