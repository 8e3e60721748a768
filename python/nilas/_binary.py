"""Finds the binary, and runs it as a child that never outlives its use."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, cast

from nilas import _errors
from nilas._types import Report

_log = logging.getLogger("nilas")


def path() -> str:
    return os.environ.get("NILAS_BIN") or str(Path(__file__).parent / "bin" / "nilas")


def main() -> None:
    """The `nilas` command that the distribution installs."""
    os.execv(Path(__file__).parent / "bin" / "nilas", ["nilas", *sys.argv[1:]])


class Child:
    """A running command. Leaving its `with` block by an exception stops it, and waits while it cleans up."""

    def __init__(self, args: Sequence[str], variables: Mapping[str, str], stdin: int | None) -> None:
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                [path(), *args], stdin=stdin, stdout=pipe, stderr=pipe, env={**os.environ, **variables}
            )
        except OSError as error:
            raise _errors.FailedError(f"cannot run the nilas binary: {error}") from None
        self.stdin = cast(IO[bytes], self._process.stdin)
        self.stdout = cast(IO[bytes], self._process.stdout)
        self._error: list[str] = []
        self._stopping = False
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        """Logs warnings as they come. The error is the last thing that a command says, and may have several lines."""
        with cast(IO[bytes], self._process.stderr) as stderr:
            for raw in stderr:
                line = raw.decode(errors="replace").rstrip("\n")
                if self._error or line.startswith(("error: ", "panic: ", "fatal error: ")):
                    self._error.append(line.removeprefix("error: "))
                elif not self._stopping:
                    _log.warning("%s", line.removeprefix("warning: "))

    def stop(self) -> None:
        self._stopping = True
        self._process.send_signal(signal.SIGTERM)

    def wait(self) -> int:
        """Returns the exit code, as a shell would give it."""
        code = self._process.wait()
        return code if code >= 0 else 128 - code

    def check(self, report: Report | None = None, reports: list[Report] | None = None) -> None:
        """Waits for the end of the command, and raises its failure."""
        if code := self.wait():
            self._listener.join()
            message = (report or {}).get("error") or "\n".join(self._error) or f"nilas ended with exit code {code}"
            raise _errors.of_code(code)(message, code, report, reports)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()
        self.wait()
