"""Finds and runs the `nilas` command, on the driver and on the executors."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from pyspark import SparkFiles


class NilasError(RuntimeError):
    """A failure of Nilas. `exit_code` is the command's, and `report` says what a partly done call committed."""

    def __init__(self, message: str, exit_code: int = 1, report: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.report = report


@dataclass(frozen=True)
class Binary:
    """The command. It travels to Spark's workers, so it holds nothing secret."""

    path: str
    directory: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    dies_with_caller: bool = False

    def run(self, args: Sequence[str], stdin: bytes = b"") -> bytes:
        """Returns the output of a command."""
        with self.stream(args, stdin) as output:
            return output.read()

    def attempt(self, args: Sequence[str], stdin: bytes = b"") -> tuple[bytes, NilasError | None]:
        """Returns the output of a command, and its failure if it failed."""
        printed = b""
        try:
            with self.stream(args, stdin) as output:
                printed = output.read()
        except NilasError as error:
            return printed, error
        return printed, None

    @contextmanager
    def stream(self, args: Sequence[str], stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Yields the output of a command, to be read to its end. An exception stops the command."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as messages:
            given.write(stdin)
            given.seek(0)
            try:
                process = subprocess.Popen(
                    [self.path, *args],
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    cwd=self.directory,
                    env={**os.environ, **self.variables},
                    preexec_fn=_tie_to_caller() if self.dies_with_caller else None,
                )
            except OSError as error:
                raise NilasError(f"cannot run {self.path} on {os.uname().nodename}: {error}") from None
            with process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.terminate()
                    raise
            messages.seek(0)
            said = messages.read().decode(errors="replace").strip()
        if process.returncode < 0:
            name = signal.strsignal(-process.returncode)
            raise NilasError(f"nilas {args[0]} was ended by a signal: {name}\n{said}".strip(), 128 - process.returncode)
        if process.returncode > 0:
            raise NilasError(f"nilas {args[0]}: {said}", process.returncode)
        if said:
            print(said, file=sys.stderr)


def _tie_to_caller() -> Callable[[], object] | None:
    """Spark ends a cancelled task by killing its Python process, which alone would leave the command running."""
    if sys.platform != "linux":
        return None
    prctl, set_parent_death_signal = ctypes.CDLL(None).prctl, 1
    return lambda: prctl(set_parent_death_signal, int(signal.SIGTERM))


def _find(remedy: str) -> str:
    named, bundled = os.environ.get("NILAS_BIN"), Path(__file__).parent.parent / "nilas" / "bin" / "nilas"
    if path := shutil.which(named or (bundled if bundled.is_file() else "nilas")):
        return os.path.abspath(path)
    where = f"NILAS_BIN is {named}, which is not a program" if named else "it is not on PATH and NILAS_BIN is not set"
    raise NilasError(f"the nilas binary is missing on {os.uname().nodename}: {where}; {remedy}")


def on_driver() -> Binary:
    """Returns the command as this process would run it.

    Spark plans a scan in other processes, which have the environment from when Spark started.
    """
    chosen = {name: os.environ.get(name, "") for name in ("NILAS_WAREHOUSE", "NILAS_CATALOG")}
    return Binary(_find("install it with `pip install ./python`, or set NILAS_BIN"), os.getcwd(), chosen)


def on_executor(shipped: str | None) -> Binary:
    """Returns the shipped file of that name, or else the executor's own binary."""
    remedy = "install it on every executor, set spark.executorEnv.NILAS_BIN, or pass ship_binary=True"
    return Binary(SparkFiles.get(shipped) if shipped else _find(remedy), dies_with_caller=True)
