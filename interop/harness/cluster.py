"""A Spark cluster of two executor processes on loopback, whose driver is a process of its own.

A Python process can have only one Spark context, and the tests' own is the shared session's.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyspark
from pyspark import cloudpickle
from pyspark.sql import SparkSession

from interop.harness import paths, process
from interop.harness import spark as spark_peer

TIMEOUT = 600


class Cluster:
    def __init__(self, pid: int, connection: Connection, directory: Path) -> None:
        self.pid, self.connection, self.directory = pid, connection, directory

    def call(self, function: Callable[[SparkSession], Any]) -> Any:
        """Runs a function on the driver. It returns or raises what the function does."""
        self.connection.send_bytes(cloudpickle.dumps(function))  # type: ignore[no-untyped-call]
        try:
            if not self.connection.poll(TIMEOUT):
                raise TimeoutError(f"the driver has not answered in {TIMEOUT}s")
            result, error = self.connection.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"the driver has died:\n{(self.directory / 'driver.log').read_text()[-4000:]}") from None
        if error:
            raise error
        return result

    def processes(self) -> Iterator[tuple[int, list[str], int | None]]:
        """Yields the id and arguments of each process below the driver, and the id of the executor above it."""
        pending: list[tuple[int, int | None]] = [(self.pid, None)]
        while pending:
            pid, executor = pending.pop()
            with suppress(FileNotFoundError, ProcessLookupError):
                args = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                yield pid, args, executor
                if "org.apache.spark.executor.CoarseGrainedExecutorBackend" in args:
                    executor = pid
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    with suppress(FileNotFoundError, ProcessLookupError):
                        pending += [(int(child), executor) for child in (thread / "children").read_text().split()]

    def logs(self) -> str:
        files = [self.directory / "driver.log", *self.directory.glob("home/work/*/*/std*")]
        return "".join(file.read_text(errors="replace") for file in files)


@contextmanager
def serve(directory: Path, python: Path, env: Mapping[str, str]) -> Iterator[Cluster]:
    """Starts the driver with the interpreter `python`. Spark's workers use this process's, and inherit `env`."""
    # The cluster keeps its executors' files under Spark's home, which is not to be the installed one.
    home = directory / "home"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    own = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13", "PYTHONPATH": str(paths.ROOT)}
    own |= {"NILAS_TOOLS": str(paths.tool(""))}
    ours, theirs = socket.socketpair()
    with theirs, (directory / "driver.log").open("wb") as log:
        driver = subprocess.Popen(
            [python, "-m", __name__, str(theirs.fileno()), sys.executable],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=directory,
            env=process.environment({**own, **env}),
            pass_fds=[theirs.fileno()],
            process_group=0,
        )
    try:
        with Connection(ours.detach()) as connection:
            yield Cluster(driver.pid, connection, directory)
        driver.wait(60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()


def _drive(connection: Connection, workers_python: str) -> None:
    session = spark_peer.start(
        Path.cwd(),
        {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.driver.memory": "1g",
            "spark.executor.extraJavaOptions": spark_peer.JAVA_OPTIONS,
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{TIMEOUT}s",
            "spark.log.level": "INFO",
            # Spark's default, which decides where shipped files are found.
            "spark.sql.artifact.isolation.enabled": "true",
        },
    )
    session.sparkContext.pythonExec = workers_python
    with suppress(EOFError):
        while True:
            function = pickle.loads(connection.recv_bytes())
            try:
                connection.send((function(session), None))
            except Exception as error:
                # Spark's own exceptions hold Java objects.
                ours = type(error).__module__.startswith("nilas_spark")
                connection.send((None, error if ours else RuntimeError(traceback.format_exc())))
    session.stop()


if __name__ == "__main__":
    _drive(Connection(int(sys.argv[1])), sys.argv[2])
