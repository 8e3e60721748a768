"""Spark as a peer. All benchmarks of a run share one JVM."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from bench._datasets import TABLE
from bench.harness import Bench
from interop.harness import spark
from interop.harness.nilas import Nilas
from interop.harness.process import Run


def _process(shared: SparkSession) -> Path:
    gateway: Any = shared.sparkContext._gateway
    return Path(f"/proc/{gateway.proc.pid}")  # Spark's launch scripts replace themselves with the JVM


@contextmanager
def started(bench: Bench) -> Iterator[SparkSession]:
    """Undoes the settings that suit the tests' short queries, and gives Spark the memory to sort without spilling."""
    settings = {
        "spark.master": f"local[{bench.threads}]",
        "spark.driver.memory": "6g",
        "spark.driver.extraClassPath": spark.class_path(),
        "spark.driver.extraJavaOptions": "-Duser.timezone=UTC",
        "spark.sql.shuffle.partitions": "200",
        "spark.sql.codegen.wholeStage": "true",
    }
    shared = spark.start(bench.work, settings)
    jvm: Any = shared._jvm
    # An earlier benchmark's peak is not to count: its heap was given back, and this resets the kernel's mark.
    (_process(shared) / "clear_refs").write_text("5")
    try:
        yield shared
    finally:
        shared.stop()
        jvm.System.gc()


def timed(shared: SparkSession, nilas: Nilas, statement: str) -> Run:
    """Times a statement on TABLE alone. The peak is the JVM's since `started`."""
    session = spark.attach(shared, nilas)
    session.table(TABLE).schema  # noqa: B018 - connects to the catalog
    java = _process(shared)

    def cpu() -> float:
        user, system = (java / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    began, cpu_before = time.monotonic(), cpu()
    session.sql(statement).collect()
    wall = time.monotonic() - began
    peak = (java / "status").read_text().split("VmHWM:")[1].split()[0]
    return Run(0, b"", "", wall, cpu() - cpu_before, int(peak) * 1024)
