"""A real broker's committed records reach a table once each, whoever is killed, and over every kind of connection."""

import base64
import json
import os
import random
import shlex
import signal
import threading
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions

from interop.harness import checks, process
from interop.harness.kafka import PASSWORD, USER


def column(nilas, name="id", table="db.t"):
    return sorted(nilas.table(table).scan().to_arrow()[name].to_pylist())


class Transactions(threading.Thread):
    """Commits and aborts transactions until it is stopped, and knows the outcome of each."""

    def __init__(self, kafka, topic, number):
        super().__init__(daemon=True)
        settings = {"transactional.id": f"{topic}-{number}", "compression.type": ("zstd", "none")[number]}
        self.producer = kafka.producer(settings | {"transaction.timeout.ms": 600_000})
        self.topic, self.next, self.rng = topic, number * 10**9, random.Random(number)
        self.committed, self.aborted = [], []
        self.stopping, self.failure = threading.Event(), None

    def persist(self, step):
        while True:
            try:
                return step()
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise

    def transact(self):
        ids = range(self.next, self.next + self.rng.randint(1, 40))
        self.next = ids.stop
        self.producer.begin_transaction()
        for n in ids:
            self.producer.produce(self.topic, json.dumps({"id": n, "k": n % 7}), partition=n % 3)
        self.producer.flush()
        time.sleep(0.05)
        try:
            if self.rng.random() < 0.6:
                self.persist(self.producer.commit_transaction)
                self.committed += ids
                return
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
        self.persist(self.producer.abort_transaction)
        self.aborted += ids

    def run(self):
        try:
            self.persist(self.producer.init_transactions)
            while not self.stopping.is_set():
                self.transact()
        except KafkaException as error:
            self.failure = error


def test_loaders_and_the_broker_killed_at_random(nilas, kafka):
    """Two loaders race for one table. A third sums the ids, so a record that is applied twice or never shows there."""
    rng, url = random.Random(20), kafka.create("killed", 3)
    producers = [Transactions(kafka, "killed", number) for number in range(2)]
    append = ["ingest", "db.t", url]
    sums = ["--set", "nilas.merge-engine=aggregation", "--set", "nilas.aggregate.id=sum"]
    commands = [append, append, ["upsert", "db.sums", url, "--key", "k", *sums]]
    loaders = []

    def start(command):
        return nilas.start(*command, "--commit-every", "200ms", "--json")

    def commit_of(loader):
        line = loader.stdout.readline()
        assert b"rows_added" in line, line + loader.stderr.read()
        return json.loads(line)

    def kill(loader):
        with loader:
            loader.kill()
            assert loader.wait() == -signal.SIGKILL, loader.stderr.read()

    for producer in producers:
        producer.start()
    try:
        loaders += map(start, commands)
        for turn in range(9):
            took = commit_of(loaders[2])["seconds"]
            if turn in (2, 6):
                # A loader that has not reached the broker yet gives up, so both must have made a commit.
                kill(loaders[1])
                commit_of(loaders[0])
                time.sleep(rng.uniform(0, 0.3))
                kafka.kill()
                kafka.start()
                sent = len(producers[0].committed)
                process.wait_until(lambda sent=sent: len(producers[0].committed) > sent, "a transaction")
                newest = producers[0].committed[-1]
                process.wait_until(lambda n=newest: n in column(nilas), "the loader to go on by itself")
                loaders[1] = start(append)
                continue
            for victim in rng.sample(range(3), 2):
                time.sleep(rng.uniform(0, 0.2 + took))
                kill(loaders[victim])
                loaders[victim] = start(commands[victim])
    finally:
        for producer in producers:
            producer.stopping.set()
        for loader in loaders:
            loader.kill()
            loader.wait()
    for producer in producers:
        producer.join()
        assert producer.failure is None
        assert producer.committed
        assert producer.aborted
    committed = sorted(n for producer in producers for n in producer.committed)
    # A commit returns before its markers are written, so the last one may take a moment to show.
    process.wait_until(lambda: nilas.run(*append, "--until-end") and len(column(nilas)) >= len(committed), "all rows")
    nilas.run(*commands[2], "--until-end")
    assert column(nilas) == committed
    rows = nilas.table("db.sums").scan().to_arrow().to_pylist()
    assert {row["k"]: row["id"] for row in rows} == {k: sum(n for n in committed if n % 7 == k) for k in range(7)}
    nilas.run("verify", "db.t")


def test_other_engines_read_the_messages_fields_and_a_commit_of_only_offsets(nilas, kafka, spark):
    url = kafka.create("fields", 2)
    message = {"topic": "fields", "partition": 1, "key": b"\xff", "headers": {"trace": "a"}}
    at = datetime.now(UTC).replace(microsecond=5000)
    kafka.send([message | {"value": json.dumps({"id": 1}, indent=2), "timestamp": round(at.timestamp() * 1000)}])
    fields = "__topic string, __partition int, __offset long, __ts timestamptz, __key binary"
    load = ["ingest", "db.t", url, "--until-end", "--rejects", "bad.jsonl"]
    nilas.run(*load, "--schema", fields + ", __headers map<string, string>")
    kafka.produce("fields", ["{", None, ""])
    assert nilas.json(*load)["offsets"] == {"fields/0": 2, "fields/1": 0}
    bad = json.loads((nilas.directory / "bad.jsonl").read_text())
    assert (bad["topic"], bad["partition"], bad["offset"], bad["record"]) == ("fields", 0, 0, "{")
    row = {"id": 1, "__topic": "fields", "__partition": 1, "__offset": 0, "__ts": at, "__key": b"\xff"}
    schema = nilas.table("db.t").schema().as_arrow()
    expected = pa.Table.from_pylist([row | {"__headers": [("trace", "a")]}], schema)
    checks.assert_table_holds(nilas, spark, "db.t", expected)


def test_a_compacted_topic_has_gaps_and_tombstones(nilas, kafka):
    config = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    url = kafka.create("compacted", 1, config)
    load = ["upsert", "db.t", url, "--key", "id", "--until-end"]

    def send(*pairs):
        values = [(key, v if v is None else {"id": key, "v": v}) for key, v in pairs]
        kafka.send({"topic": "compacted", "key": {"id": key}, "value": value} for key, value in values)

    def compacted():
        time.sleep(0.3)
        send((9, 0))
        return nilas.json("ingest", "db.count", url, "--until-end", "--dry-run")["rows_added"] < 50

    send((0, 0), (1, 0))
    nilas.run(*load)
    send(*[(n % 4, n) for n in range(1000)], (0, None))
    process.wait_until(compacted, "the broker to compact the topic")
    nilas.run(*load)
    assert column(nilas, "v") == [0, 997, 998, 999]


def test_new_partitions_and_topics_then_retention_and_a_topic_created_anew(nilas, kafka):
    admin, load = kafka.admin(), ["ingest", "db.t", kafka.url("grow.*")]
    kafka.create("grow.a")
    kafka.produce("grow.a", [{"id": 1}])
    with nilas.start(*load, "--commit-every", "100ms", "--config", "kafka.metadata.max.age.ms=200") as loader:
        try:
            loader.stdout.readline()
            admin.create_partitions([NewPartitions("grow.a", 2)])["grow.a"].result()
            kafka.create("grow.b")
            kafka.produce("grow.a", [{"id": 2}], partition=1)
            kafka.produce("grow.b", [{"id": 3}])
            process.wait_until(lambda: column(nilas) == [1, 2, 3], "the new partition and topic")
            kafka.delete("grow.b")
            kafka.create("grow.b")
            assert loader.wait(60) == 5
            assert b"grow.b was deleted and created anew" in loader.stderr.read()
        finally:
            loader.kill()
    kafka.produce("grow.b", [{"id": 4}])
    assert "--new-stream" in nilas.run(*load, "--until-end", code=1).stderr
    nilas.run(*load, "--until-end", "--new-stream")

    kafka.produce("grow.a", [{"id": 5}, {"id": 6}])
    for deletion in admin.delete_records([TopicPartition("grow.a", 0, 2)]).values():
        deletion.result()
    assert "from offset 1 to 1 were removed" in nilas.run(*load, "--until-end", code=1).stderr
    nilas.run(*load, "--until-end", "--unsafe-trust-offsets")
    assert column(nilas) == [1, 2, 3, 4, 6]


def test_a_log_that_lost_its_end_between_two_runs_and_has_grown_back(nilas, kafka):
    load = ["ingest", "db.t", kafka.create("cut"), "--until-end"]
    kafka.produce("cut", [{"id": 1}])
    (log,) = (kafka.directory / "logs" / "cut-0").glob("*.log")
    kept = log.stat().st_size
    kafka.produce("cut", [{"id": 2}, {"id": 3}])
    nilas.run(*load)
    kafka.kill()
    os.truncate(log, kept)
    kafka.start()
    kafka.produce("cut", [{"id": 4}, {"id": 5}, {"id": 6}])
    refusal = nilas.run(*load, code=1).stderr
    assert "has lost its messages from offset 1 on" in refusal
    nilas.run(*shlex.split(refusal.partition("run: nilas ")[2]))
    nilas.run(*load)
    assert column(nilas) == [1, 2, 3, 4, 5, 6]


@pytest.fixture(scope="module")
def secured(kafka):
    kafka.create("secured")
    kafka.produce("secured", [{"id": 1}])
    return kafka


def connect(nilas, kafka, listener, settings, code=0):
    flags = [f"--config=kafka.{key}={value}" for key, value in ({"security.protocol": listener} | settings).items()]
    return nilas.run("ingest", "db.t", kafka.url("secured", listener), "--until-end", *flags, code=code).stderr


def test_tls_checks_the_broker_and_shows_a_client_certificate(nilas, secured):
    trust = {"ssl.ca.location": secured.pem}
    identity = {"ssl.certificate.location": secured.pem, "ssl.key.location": secured.key}
    assert "kafka.ssl.ca.location" in connect(nilas, secured, "SSL", identity, code=1)
    anyone = {"ssl.endpoint.identification.algorithm": "none"}
    assert "kafka.ssl.ca.location" in connect(nilas, secured, "SSL", identity | anyone, code=1)
    assert "client certificate" in connect(nilas, secured, "SSL", trust, code=1)
    assert "security.protocol" in connect(nilas, secured, "SSL", {"security.protocol": "PLAINTEXT"}, code=1)
    connect(nilas, secured, "SSL", trust | identity | anyone)
    connect(nilas, secured, "SSL", trust | identity)
    assert column(nilas) == [1]


def unsigned_token(seconds):
    parts = [{"alg": "none"}, {"sub": USER, "iat": int(time.time()) - 600, "exp": int(time.time()) + seconds}]
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SASL_SSL", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_SSL", "OAUTHBEARER"),
    ],
)
def test_sasl_with_the_secret_in_the_environment(listener, mechanism, nilas, secured):
    settings = {"sasl.mechanism": mechanism, "sasl.username": USER, "ssl.ca.location": secured.pem}
    variable, wrong, right = "NILAS_KAFKA_SASL_PASSWORD", "wrong-password", PASSWORD
    if mechanism == "OAUTHBEARER":
        variable, wrong, right = "NILAS_KAFKA_SASL_OAUTHBEARER_TOKEN", unsigned_token(-60), unsigned_token(600)
    nilas.env[variable] = wrong
    refusal = connect(nilas, secured, listener, settings, code=1)
    assert "check the credentials" in refusal
    assert wrong not in refusal
    nilas.env[variable] = right
    connect(nilas, secured, listener, settings)
    assert column(nilas) == [1]
