"""Iceberg's reference REST catalog, in Java, on loopback."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyspark

from interop.harness import paths, process
from interop.harness.process import LOOPBACK


@dataclass(frozen=True)
class Rest:
    port: int
    warehouse: Path

    def config(self, port: int | None = None) -> dict[str, str]:
        """Returns the catalog's settings, for reaching it directly or through a proxy's port."""
        return {"type": "rest", "uri": f"http://{LOOPBACK}:{port or self.port}"}


@contextmanager
def serve(directory: Path) -> Iterator[Rest]:
    # Spark's runtime jar repeats Iceberg's classes with other dependencies. Hadoop comes with pyspark.
    jars = [jar for jar in sorted(paths.tool("jars").glob("*.jar")) if "spark" not in jar.name]
    jars += (Path(pyspark.__file__).parent / "jars").glob("hadoop-client-*.jar")
    rest = Rest(process.free_ports(1)[0], directory / "warehouse")
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", os.pathsep.join(map(str, jars))]
    command = [*java, Path(__file__).with_name("RestCatalog.java"), rest.port, directory]
    with process.server(command, directory, lambda: socket.create_connection((LOOPBACK, rest.port)).close()):
        yield rest
