"""Runs a command, and returns what it prints as reports or as rows."""

import json
import os
import subprocess
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from shutil import copyfileobj
from typing import IO, Any

from nilas import _errors
from nilas._arguments import Invocation
from nilas._binary import Child
from nilas._types import Lines, OnReport, Report

Feed = Callable[[IO[bytes]], None]


def _prepare(
    command: str, arguments: Sequence[object], flags: Mapping[str, object], lines: Lines | None = None
) -> tuple[Invocation, Feed | None]:
    call = Invocation(command.split())
    call.add_arguments(arguments)
    for name, value in flags.items():
        if name == "split" and isinstance(value, Mapping):
            lines, value = [value], "-"
        call.add_flag(name, value)
    if call.rows is not None:
        from nilas import _arrow  # pyarrow takes longer to import than most commands take to run.

        return call, partial(_arrow.write, call.rows)
    return call, None if lines is None else partial(_write_lines, lines)


def _write_lines(lines: Lines, pipe: IO[bytes]) -> None:
    if isinstance(lines, str | os.PathLike):
        with open(lines, "rb") as file:
            copyfileobj(file, pipe)
    else:
        pipe.writelines(json.dumps(line).encode() + b"\n" for line in lines)


def _start(call: Invocation, feed: Feed | None) -> Child:
    inherits = "-" in call.arguments or any(flag.endswith("=-") for flag in call.flags)
    return Child(call.line(), call.variables, subprocess.PIPE if feed else None if inherits else subprocess.DEVNULL)


def _send(feed: Feed | None, child: Child) -> None:
    """After an exception stdin stays open, since its end would tell the command to commit."""
    if feed:
        # A command that stops reading has failed, and its own error says why.
        with suppress(BrokenPipeError):
            feed(child.stdin)
        with suppress(BrokenPipeError):
            child.stdin.close()


class _Reports:
    """What a command has printed. The reports of a stream's commits, or of passes, are summed for each table."""

    def __init__(self, on_report: OnReport | None, summed: bool) -> None:
        self._on_report, self._summed = on_report, summed
        self._by_key: dict[object, Report] = {}
        self.failure: Report | None = None

    def read(self, child: Child) -> None:
        with child.stdout:
            try:
                for line in child.stdout:
                    self._take(json.loads(line))
            except BaseException:
                child.stop()
                child.stdout.read()
                raise

    def _take(self, report: Report) -> None:
        if "exit_code" in report or report.get("damaged"):
            self.failure = report
            return
        key = report.get("table") if self._summed else len(self._by_key)
        self._by_key[key] = _add(self._by_key[key], report) if key in self._by_key else report
        if self._on_report:
            self._on_report(report)

    def all(self) -> list[Report]:
        return list(self._by_key.values())


def _add(earlier: Report, later: Report) -> Report:
    total = earlier | {key: value for key, value in later.items() if value is not None}
    for key in earlier.keys() & later.keys() - {"peak_memory_bytes"}:
        if key == "io":
            total[key] = _add(earlier[key], later[key])
        elif isinstance(later[key], bool):
            total[key] = earlier[key] or later[key]
        elif isinstance(later[key], int | float) or key == "columns_added":
            total[key] = earlier[key] + later[key]
    if "nothing_to_do" not in earlier or "nothing_to_do" not in later:
        total.pop("nothing_to_do", None)
    return total


def reports(
    command: str,
    arguments: Sequence[object],
    flags: Mapping[str, object],
    on_report: OnReport | None = None,
    lines: Lines | None = None,
) -> list[Report]:
    """The caller's thread makes the input, since a database's cursor may work on no other."""
    call, feed = _prepare(command, arguments, {**flags, "json": True}, lines)
    printed = _Reports(on_report, summed=command != "task run")
    with ThreadPoolExecutor(1) as pool, _start(call, feed) as child:
        reading = pool.submit(printed.read, child)
        try:
            _send(feed, child)
            # Importing Polars makes a wait without a timeout go on after Ctrl-C.
            while not reading.done():
                wait([reading], timeout=1)
            reading.result()
        except BaseException as error:
            child.stop()
            reading.exception()
            if commits := [report for report in printed.all() if report.get("snapshot_id")]:
                error.add_note(f"nilas {command} had committed before it stopped: {json.dumps(commits)}")
            elif printed.failure and child.wait() < 128:
                error.add_note(f"nilas {command}: {printed.failure.get('error')}")
            raise
        finally:
            if feed and reading.done():
                with suppress(BrokenPipeError):
                    child.stdin.close()
        child.check(printed.failure, printed.all())
    if call.table and command not in ("drop", "rename"):
        call.table.refresh()
    return printed.all()


def report(
    command: str,
    arguments: Sequence[object],
    flags: Mapping[str, object],
    on_report: OnReport | None = None,
    lines: Lines | None = None,
) -> Report:
    (only,) = reports(command, arguments, flags, on_report, lines)
    return only


def rows(command: str, arguments: Sequence[object], flags: Mapping[str, object]) -> Any:
    """Returns a reader of the rows, or the report if a flag sends them elsewhere."""
    if flags.get("count") or flags.get("explain") or flags.get("output"):
        return report(command, arguments, flags)
    if flags.get("output-format"):
        raise _errors.usage("output_format is the format of the file that output names; give both or neither")
    import pyarrow as pa

    call, feed = _prepare(command, arguments, {**flags, "output-format": "arrow"})
    if call.rows is not None:
        raise _errors.usage(f"{command} reads tables and files, and these rows are in Python already")

    def schema_then_batches() -> Generator[Any, None, None]:
        with _start(call, feed) as child, child.stdout:
            _send(feed, child)
            try:
                reader = pa.ipc.open_stream(child.stdout)
                yield reader.schema
                yield from reader
            except (pa.ArrowInvalid, OSError):
                child.stdout.close()
                child.check()
                raise
            child.check()

    # The generator has started, so dropping the reader stops the command.
    stream = schema_then_batches()
    return pa.RecordBatchReader.from_batches(next(stream), stream)
