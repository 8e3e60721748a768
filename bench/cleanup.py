"""Expires snapshots and deletes orphans of a 1,000,000-file table, and of a 20,000-file one beside Spark's procedures.

Half of each table's files are used only by old snapshots, and a tenth as many again are orphans. The files are empty.
Spark is started and warmed up on a smaller table before it is timed. Nilas's times include its start.
"""

import os
import shutil
from collections.abc import Callable

from bench._datasets import TABLE
from bench._spark import started, timed
from bench.harness import Bench
from interop.harness import process
from interop.harness.nilas import Nilas
from interop.harness.process import Run

FILES, PEER_FILES, BUDGET = 1_000_000, 20_000, 512
STEPS = ("expire", "orphans")

Cleaner = Callable[[Nilas, str], Run]


def ours(nilas: Nilas, step: str) -> Run:
    flags = ["--older-than", "0s"] if step == "expire" else ["--delete"]
    return nilas.run(step, TABLE, *flags, f"--memory={BUDGET}MiB", timeout=3600)


def clean(bench: Bench, files: int, cleaner: Cleaner) -> list[Run]:
    """Runs both steps on a new table, and checks which files each leaves."""
    nilas = bench.nilas()
    shutil.rmtree(nilas.warehouse, ignore_errors=True)
    process.run([process.go_program("bench/litter"), nilas.warehouse, files], timeout=3600)
    nilas.run("delete", TABLE, "--where", "part < 50", "--metadata-only", "--memory", "4GiB")
    runs = []
    for step, orphans in zip(STEPS, (files // 1000, 0), strict=True):
        runs.append(cleaner(nilas, step))
        left = [len(os.listdir(nilas.warehouse / f"bench/facts/data/part={part}")) for part in range(100)]
        if left != [orphans] * 50 + [files // 100 + orphans] * 50:
            raise AssertionError(f"{step} left these numbers of files in the partitions: {left}")
    # This fails if a file that the table needs is gone, and finds any that should be.
    if nilas.json("orphans", TABLE, "--older-than", "1d")["orphans"]:
        raise AssertionError("orphans are left")
    return runs


def _thousands(bench: Bench, files: int) -> int:
    return max(bench.scaled(files) // 1000, 1) * 1000


def _large(bench: Bench) -> None:
    files = _thousands(bench, FILES)
    for step, done in zip(STEPS, clean(bench, files, ours), strict=True):
        bench.peak(f"{step}, {files:,} files", bench.record("Nilas", done), at_most=BUDGET)


def _race(bench: Bench) -> None:
    files = _thousands(bench, PEER_FILES)
    procedures = {
        "expire": f"expire_snapshots(table => '{TABLE}', older_than => TIMESTAMP '2999-01-01 00:00:00')",
        "orphans": f"remove_orphan_files(table => '{TABLE}')",
    }
    with started(bench) as shared:

        def theirs(nilas: Nilas, step: str) -> Run:
            return timed(shared, nilas, f"CALL system.{procedures[step]}")

        clean(bench, 1000, theirs)
        for step, nilas, spark in zip(STEPS, clean(bench, files, ours), clean(bench, files, theirs), strict=True):
            bench.compare(f"{step}, {files:,} files", bench.record("Nilas", nilas), bench.record("Spark", spark))


PARTS = {"race": _race, "large": _large}
