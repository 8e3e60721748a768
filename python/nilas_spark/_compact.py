"""Compaction: planned and committed on the driver, with one Spark task for each task of the plan."""

import json
import os
import re
import tempfile
import time
import uuid
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from py4j.protocol import Py4JJavaError
from pyspark import inheritable_thread_target
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from nilas_spark import _binary, _ship
from nilas_spark._binary import Binary, NilasError
from nilas_spark._settings import BAD_USAGE, Settings, flags

_FAILED, _CONFLICT, _UNKNOWN, _PARTLY_DONE = 1, 3, 4, 5
_SIGNAL = 128
_COMMIT_ATTEMPTS = 3


class Report(TypedDict):
    """The keys of `nilas compact --json` but `groups`, summed over all steps. Peak memory is the largest process's."""

    table: str
    snapshot_id: str | None
    rows_added: int
    rows_removed: int
    files_added: int
    files_removed: int
    delete_files_added: NotRequired[int]
    files_skipped: int
    files_deferred: int
    dry_run: bool
    nothing_to_do: NotRequired[str]
    seconds: float
    peak_memory_bytes: int
    io: dict[str, int]
    tasks: int
    tasks_committed: int


def compact(
    spark: SparkSession,
    table: str,
    *,
    where: str | None = None,
    rewrite_all: bool = False,
    file_size: str | int | None = None,
    min_age: str | None = None,
    max_bytes: str | int | None = None,
    task_size: str | int | None = None,
    partial_progress: bool = False,
    max_commits: int = 10,
    dry_run: bool = False,
    warehouse: str | os.PathLike[str] | None = None,
    catalog: str | None = None,
    config: Mapping[str, str] | None = None,
    memory: str | int | None = None,
    threads: int | None = None,
    spill_dir: str | None = None,
    ship_binary: bool = False,
) -> Report:
    """Compacts a table on the executors. The arguments are the flags of `nilas compact`.

    It makes one commit, or raises NilasError and changes nothing. With `partial_progress` it makes up to
    `max_commits` as tasks finish, goes on past those that fail, and then raises NilasError with the exit code 5
    and a report. `ship_binary` sends the driver's binary to the executors, which otherwise need their own.
    """
    if max_commits < 1:
        raise NilasError("max_commits must be at least 1", BAD_USAGE)
    start, driver = time.monotonic(), _binary.on_driver()
    settings = Settings(warehouse, catalog, dict(config or {}), memory, threads, spill_dir)
    sizes = {"file-size": file_size, "max-bytes": max_bytes, "task-size": task_size}
    choice = flags({"where": where, "rewrite-all": rewrite_all, "min-age": min_age, **sizes})
    with tempfile.TemporaryDirectory() as directory:
        plan = Path(directory, "plan.jsonl")
        args = ["compact", "--json", f"--write-plan={plan}", *settings.for_driver(), *choice, "--", table]
        planned, tasks = json.loads(driver.run(args)), plan.read_bytes().splitlines(keepends=True)

    job = _Job(driver, table, settings, partial_progress, _first_report(planned, len(tasks), dry_run))
    if tasks and not dry_run:
        worker = _Worker(settings, _ship.ship(spark, driver.path if ship_binary else None), partial_progress)
        in_steps = partial_progress and not json.loads(tasks[0]).get("one_commit")
        size = -(-len(tasks) // max_commits) if in_steps else len(tasks)
        steps = [tasks[at : at + size] for at in range(0, len(tasks), size)]
        with closing(_run(spark, f"nilas compact {table}", worker, steps)) as finished:
            for outcomes in finished:
                job.commit(outcomes)
    job.report["seconds"] = time.monotonic() - start
    return job.finish()


def _first_report(planned: Mapping[str, Any], tasks: int, dry_run: bool) -> Report:
    report = Report(
        table=planned["table"],
        snapshot_id=None,
        rows_added=0,
        rows_removed=0,
        files_added=planned["files_added"] if dry_run else 0,
        files_removed=planned["files_removed"] if dry_run else 0,
        files_skipped=planned["files_skipped"],
        files_deferred=planned["files_deferred"],
        dry_run=dry_run,
        seconds=0,
        peak_memory_bytes=planned["peak_memory_bytes"],
        io=planned["io"],
        tasks=tasks,
        tasks_committed=0,
    )
    if "nothing_to_do" in planned:
        report["nothing_to_do"] = planned["nothing_to_do"]
    return report


# A task's result line, or why there is none.
_Outcome = bytes | NilasError


@dataclass(frozen=True)
class _Worker:
    """Runs tasks on an executor."""

    settings: Settings
    shipped: str | None
    tolerant: bool

    def __call__(self, task: bytes) -> _Outcome:
        args = ["task", "run", *self.settings.for_executor(task)]
        result, error = _binary.on_executor(self.shipped).attempt(args, task)
        # Spark gives up a whole job with one of its tasks, so only what another attempt may cure is left to it.
        if error and not (self.tolerant and error.exit_code == _FAILED):
            raise error
        return error or result


def _run(
    spark: SparkSession, title: str, worker: _Worker, steps: Sequence[list[bytes]]
) -> Generator[list[_Outcome], None, None]:
    """Yields the outcomes of each step as it ends. Steps are jobs that run side by side, so no executor waits."""
    context, tag = spark.sparkContext, f"nilas-{uuid.uuid4()}"

    def run(step: list[bytes]) -> list[_Outcome]:
        context.addJobTag(tag)
        context.setJobDescription(title)
        try:
            return context.parallelize(step, len(step)).map(worker).collect()
        except (Py4JJavaError, PySparkException) as error:
            return [_without_traces(error)]

    with ThreadPoolExecutor(len(steps)) as pool:
        jobs = [pool.submit(inheritable_thread_target(spark)(run), step) for step in steps]
        try:
            for job in as_completed(jobs):
                yield job.result()
        finally:
            while wait(jobs, timeout=0.1).not_done:
                context.cancelJobsWithTag(tag)


def _without_traces(error: Exception) -> NilasError:
    """Spark passes an executor's exception on as text, amid stack traces."""
    text = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
    ours = re.search(r"NilasError: (.+)", str(text))
    return NilasError(f"a Spark job failed: {ours[1] if ours else str(text).splitlines()[0]}")


class _Job:
    """Commits results, and keeps the account."""

    def __init__(self, driver: Binary, table: str, settings: Settings, partial: bool, report: Report) -> None:
        self.driver, self.report = driver, report
        self.args = ["task", "commit", "--json", f"--partial-progress={partial}", *settings.for_driver(), "--", table]
        self.failures: list[NilasError] = []

    def commit(self, outcomes: list[_Outcome]) -> None:
        self.failures += [outcome for outcome in outcomes if isinstance(outcome, NilasError)]
        results = [outcome for outcome in outcomes if isinstance(outcome, bytes)]
        if not results:
            return
        for result in results:
            self.measure(json.loads(result))
        # A repeat commits nothing twice, so it settles an unknown outcome.
        for attempt in range(_COMMIT_ATTEMPTS):
            printed, error = self.driver.attempt(self.args, b"".join(results))
            if error is None:
                break
            # A command that was killed has not said whether it committed.
            killed = error.exit_code > _SIGNAL and not printed
            if attempt == 0 and error.exit_code != _UNKNOWN and not killed:
                break
        else:
            assert error
            error.exit_code = _UNKNOWN
        if error:
            self.failures.append(error)
        step = json.loads(printed or "{}")
        if "tasks_committed" in step:
            self.measure(step)
            self.report["snapshot_id"] = step["snapshot_id"] or self.report["snapshot_id"]
            self.report["files_added"] += step["files_added"]
            self.report["files_removed"] += step["files_removed"]
            if deletes := step.get("delete_files_added"):
                self.report["delete_files_added"] = self.report.get("delete_files_added", 0) + deletes
            self.report["tasks_committed"] += step["tasks_committed"] + step["tasks_already_committed"]

    def measure(self, step: Mapping[str, Any]) -> None:
        self.report["peak_memory_bytes"] = max(self.report["peak_memory_bytes"], step["peak_memory_bytes"])
        for name, count in step["io"].items():
            self.report["io"][name] = self.report["io"].get(name, 0) + count

    def finish(self) -> Report:
        if not self.failures:
            return self.report
        codes, done = {failure.exit_code for failure in self.failures}, self.report["tasks_committed"]
        if _UNKNOWN in codes:
            code = _UNKNOWN
        elif done or _PARTLY_DONE in codes:
            code = _PARTLY_DONE
        else:
            code = _CONFLICT if codes == {_CONFLICT} else _FAILED
        summary = f"{done} of {self.report['tasks']} tasks of {self.report['table']} are known to be committed"
        raise NilasError("\n".join([summary, *dict.fromkeys(map(str, self.failures[:10]))]), code, self.report)
