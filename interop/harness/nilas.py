"""The nilas command, bound to one catalog."""

import io
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import Table

from interop.harness import paths, process


class Nilas:
    """Runs the binary in `directory`, which holds its warehouse and its spill directory.

    `config` holds catalog and storage settings as PyIceberg spells them. With a `type` among them they
    describe a catalog of their own; otherwise they add to the embedded catalog's.
    """

    def __init__(self, directory: Path, config: Mapping[str, str] | None = None) -> None:
        self.directory = directory
        self.warehouse = directory / "warehouse"
        self.spill = directory / "spill"
        self.config = dict(config or {})
        self.spill.mkdir(parents=True, exist_ok=True)
        self.env = {"NILAS_SPILL_DIR": str(self.spill), "PYICEBERG_HOME": str(directory), "HOME": str(directory)}
        self.flags: list[str] = []
        if "type" in self.config:
            self.env["NILAS_CATALOG"] = "default"
            for key, value in self.config.items():
                self.env["PYICEBERG_CATALOG__DEFAULT__" + key.upper().replace(".", "__").replace("-", "_")] = value
        else:
            self.env["NILAS_WAREHOUSE"] = str(self.warehouse)
            self.flags = [f"--config={key}={value}" for key, value in self.config.items()]

    def command(self, *args: object) -> list[str]:
        return [str(paths.binary()), *self.flags, *map(str, args)]

    def run(self, *args: object, code: int | None = 0, stdin: bytes | str = b"", timeout: float = 600) -> process.Run:
        """Runs a command and fails unless it exits with `code`; None accepts any."""
        done = process.run(
            self.command(*args), code=code, stdin=stdin, env=self.env, cwd=self.directory, timeout=timeout
        )
        assert "goroutine " not in done.stderr, f"{args} printed a stack trace:\n{done.stderr}"
        return done

    def json(self, *args: object, code: int | None = 0, stdin: bytes | str = b"") -> Any:
        return self.run(*args, "--json", code=code, stdin=stdin).json()

    def start(self, *args: object, under: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        """Starts a command with all three streams piped, as an argument of the command `under` if there is one."""
        pipe = subprocess.PIPE
        env = process.environment(self.env)
        command = [*under, *self.command(*args)]
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=self.directory)

    def ingest(self, table: str, rows: pa.Table, *args: object, code: int | None = 0) -> Any:
        """Appends rows as one commit and returns the report."""
        stream = io.BytesIO()
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write_table(rows)
        return self.json("ingest", table, "-", *args, code=code, stdin=stream.getvalue())

    def scan(self, source: object, *args: object) -> pa.Table:
        output = self.run("scan", source, "--output-format", "arrow", *args).output
        return (pa.ipc.open_file if output.startswith(b"ARROW1") else pa.ipc.open_stream)(output).read_all()

    def pyiceberg(self) -> Catalog:
        """Opens the same catalog in PyIceberg."""
        if "type" in self.config:
            return load_catalog("default", **self.config)
        self.warehouse.mkdir(exist_ok=True)
        embedded = {
            "type": "sql",
            "uri": f"sqlite:///{self.warehouse}/catalog.db",
            "warehouse": self.warehouse.as_uri(),
        }
        return load_catalog("default", **(embedded | self.config))

    def table(self, name: str) -> Table:
        """Loads a table's current state in PyIceberg."""
        return self.pyiceberg().load_table(name)

    def data_files(self, table: str) -> list[str]:
        """Lists a table's live data files as PyIceberg finds them, local ones as plain paths."""
        return sorted(local(task.file.file_path) for task in self.table(table).scan().plan_files())


def local(location: str) -> str:
    """Turns a file: location into a path. Iceberg locations are never percent-decoded."""
    return "/" + location.removeprefix("file:").lstrip("/") if location.startswith("file:") else location
