"""A real Kafka broker on loopback, and librdkafka to write to it."""

import json
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from interop.harness import paths, process
from interop.harness.process import LOOPBACK

# The listeners that ask who the client is. SSL wants a client certificate, and the others these credentials.
SECURED = ("SSL", "SASL_PLAINTEXT", "SASL_SSL")
USER, PASSWORD = "loader", "dummy-password"


def encode(value: object) -> bytes | None:
    """Bytes and None stay as they are, text becomes UTF-8, and anything else JSON."""
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


class Kafka:
    """One broker. Its certificate is `pem`, which is also its own authority and serves clients too."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        listeners = ("PLAINTEXT", "CONTROLLER", *SECURED)
        self.ports = dict(zip(listeners, process.free_ports(len(listeners)), strict=True))
        self.address = f"{LOOPBACK}:{self.ports['PLAINTEXT']}"
        self.pem, self.key = directory / "certificate.pem", directory / "key.pem"
        self._running = ExitStack()

    def url(self, topic: str, listener: str = "PLAINTEXT") -> str:
        return f"kafka://{LOOPBACK}:{self.ports[listener]}/{topic}"

    def _client(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 500}

    def admin(self) -> AdminClient:
        return AdminClient(self._client())

    def producer(self, settings: Mapping[str, object] | None = None) -> Producer:
        return Producer(self._client() | {"enable.idempotence": True} | dict(settings or {}))

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> str:
        """Makes a topic and returns its URL."""
        admin = self.admin()
        admin.create_topics([NewTopic(topic, partitions, 1, config=dict(config or {}))])[topic].result()
        process.wait_until(lambda: admin.list_topics(topic, 30).topics[topic].partitions, f"the topic {topic}")
        return self.url(topic)

    def delete(self, topic: str) -> None:
        admin = self.admin()
        admin.delete_topics([topic])[topic].result()

    def send(self, messages: Iterable[Mapping[str, Any]], settings: Mapping[str, object] | None = None) -> None:
        """Writes messages, each with a topic and a value, and any of key, partition, timestamp and headers."""
        failures: list[Any] = []
        report = {"on_delivery": lambda error, _: failures.append(error), "delivery.report.only.error": True}
        producer = self.producer(report | dict(settings or {}))
        for message in messages:
            fields = dict(message)
            fields.update(value=encode(message["value"]), key=encode(message.get("key")))
            try:
                producer.produce(**fields)
            except BufferError:
                producer.flush()
                producer.produce(**fields)
        if producer.flush(120) or failures:
            raise KafkaException(failures[0] if failures else "the messages were not delivered in time")

    def produce(self, topic: str, values: Iterable[object], partition: int = 0) -> None:
        """Writes values without keys to one partition."""
        self.send({"topic": topic, "partition": partition, "value": value} for value in values)

    def _java(self, *args: object) -> list[object]:
        jars = paths.tool("kafka") / "*"
        return ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars, *args]

    def format(self) -> None:
        subject = ["-subj", "/CN=nilas-test", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 2]
        process.run([*request, *subject, "-keyout", self.key, "-out", self.pem])
        (self.directory / "store.pem").write_text(self.key.read_text() + self.pem.read_text())
        (self.directory / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in self._settings().items()))
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        tool = ["kafka.tools.StorageTool", "format", "--standalone", "-t", "bmlsYXMtdGVzdC1rYWZrYQ"]
        process.run(self._java(*tool, "-c", "server.properties", *users), cwd=self.directory)

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in self.ports.items()),
            "advertised.listeners": ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in self.ports.items()),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": f"{LOOPBACK}:{self.ports['CONTROLLER']}",
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.ports
            ),
            "log.dirs": self.directory / "logs",
            "auto.create.topics.enable": "false",
            "num.network.threads": 1,
            "num.io.threads": 2,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.index.size.max.bytes": 1 << 20,
            "message.max.bytes": 16 << 20,
            # A broker that was killed is let back in once its session has run out.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.directory / "store.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.pem,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        }
        modules = {
            "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            # This takes any unsigned token that has a subject and has not expired.
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
        }
        for listener in ("sasl_plaintext", "sasl_ssl"):
            for mechanism, module in modules.items():
                key = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                settings[key] = f"org.apache.kafka.common.security.{module};"
        return settings

    def _answers(self) -> None:
        socket.create_connection((LOOPBACK, self.ports["PLAINTEXT"])).close()
        try:
            self.admin().list_topics(timeout=2)
        except KafkaException as error:
            raise OSError(error) from error

    def start(self) -> None:
        command = self._java("kafka.Kafka", "server.properties")
        self._running.enter_context(process.server(command, self.directory, self._answers))

    def kill(self) -> None:
        """Ends the broker with SIGKILL. `start` brings it back with its logs and on its ports."""
        self._running.close()


@contextmanager
def serve(directory: Path) -> Iterator[Kafka]:
    kafka = Kafka(directory)
    kafka.format()
    try:
        kafka.start()
        yield kafka
    finally:
        kafka.kill()
