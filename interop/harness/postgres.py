"""A PostgreSQL server on loopback."""

import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from interop.harness import paths, process
from interop.harness.process import LOOPBACK

USER, PASSWORD = "nilas", "test-password"


@dataclass(frozen=True)
class Postgres:
    port: int

    def execute(self, statements: str, database: str = "postgres") -> str:
        """Runs statements, each in a transaction of its own unless they say otherwise, and returns their bare rows."""
        command = [paths.tool("programs/bin/psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.uri(database)]
        done = process.run(command, code=None, stdin=statements, env={"PGCLIENTENCODING": "UTF8", "PGTZ": "UTC"})
        if done.code != 0:
            raise ConnectionError(done.stderr)
        return done.stdout

    def create_database(self) -> str:
        database = "db" + uuid.uuid4().hex
        self.execute(f"CREATE DATABASE {database}")
        return database

    def uri(self, database: str, scheme: str = "postgresql") -> str:
        return f"{scheme}://{USER}:{PASSWORD}@{LOOPBACK}:{self.port}/{database}"

    def config(self, warehouse: Path) -> dict[str, str]:
        """Returns the settings of a SQL catalog in a new database."""
        uri = self.uri(self.create_database(), "postgresql+psycopg2")
        return {"type": "sql", "uri": uri, "warehouse": warehouse.as_uri()}


def _install(prefix: Path) -> Path:
    """Installs the pinned PostgreSQL once more. A copy would not do: the programs know their prefix."""
    pin = next(line for line in (paths.ROOT / "tools/programs.txt").read_text().split() if "postgresql" in line)
    process.run(["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge", pin])
    return prefix


@contextmanager
def serve() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="nilas-postgres-") as name:
        directory, programs, user = Path(name), paths.tool("programs"), None
        if os.geteuid() == 0:
            # PostgreSQL does not run as root, and no other user may enter root's cache directory.
            user = pwd.getpwnam("nobody").pw_uid
            programs = _install(directory / "programs")
            os.chown(directory, user, -1)
        (directory / "password").write_text(PASSWORD)
        initialise = ["-D", "data", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync"]
        command = [str(programs / "bin/initdb"), *initialise, "--encoding=UTF8"]
        subprocess.run(command, check=True, cwd=directory, user=user, stdout=subprocess.DEVNULL)
        postgres = Postgres(process.free_ports(1)[0])
        settings = ["-D", "data", "-h", LOOPBACK, "-p", postgres.port, "-k", "", "-F", "-c", "wal_level=logical"]
        with process.server(
            [programs / "bin/postgres", *settings], directory, lambda: postgres.execute("SELECT 1"), signal.SIGINT, user
        ):
            yield postgres
