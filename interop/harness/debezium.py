"""Debezium's embedded engine, capturing a database of the PostgreSQL server."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from interop.harness import paths, process
from interop.harness import postgres as postgres_server
from interop.harness.postgres import Postgres


def recipe(kind: str) -> list[str]:
    """Returns the code blocks of one language in the recipe for PostgreSQL."""
    return re.findall(rf"```{kind}\n(.*?)```", (paths.ROOT / "docs/recipes/postgres.md").read_text(), re.DOTALL)


def connector() -> dict[str, str]:
    """Returns the connector's settings as the recipe gives them."""
    return dict(re.findall(r"^([\w.]+)=(.*)$", recipe("properties")[0], re.MULTILINE))


@dataclass(frozen=True)
class Debezium:
    postgres: Postgres
    database: str
    # The messages so far, one a line, as `kcat -J` prints them.
    messages: Path

    def catch_up(self) -> None:
        """Waits until every change so far has been delivered. A logical message in the log marks the place."""
        mark = uuid.uuid4().hex
        self.postgres.execute(f"SELECT pg_logical_emit_message(true, '{mark}', '')", self.database)
        process.wait_until(lambda: mark.encode() in self.messages.read_bytes(), "Debezium to catch up")


@contextmanager
def capture(
    directory: Path, postgres: Postgres, database: str, broker: str = "", settings: Mapping[str, str] | None = None
) -> Iterator[Debezium]:
    """Takes a snapshot of a database and follows its log. The names of the topics start with the database's."""
    directory.mkdir()
    engine = Debezium(postgres, database, directory / "messages.jsonl")
    properties = {
        **connector(),
        "name": database,
        "topic.prefix": database,
        "slot.name": database,
        "database.hostname": process.LOOPBACK,
        "database.port": postgres.port,
        "database.user": postgres_server.USER,
        "database.password": postgres_server.PASSWORD,
        "database.dbname": database,
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "poll.interval.ms": 50,
        **(settings or {}),
    }
    (directory / "engine.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", paths.tool("debezium") / "*"]
    command = [*java, Path(__file__).with_name("RunDebezium.java"), "engine.properties", engine.messages]

    def streaming() -> None:
        if not postgres.execute("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'", database):
            raise ConnectionError("the snapshot is not over")

    with process.server([*command, broker] if broker else command, directory, streaming):
        yield engine
