"""Compacts 64 sorted, then 64 unsorted files, beside Spark's rewrite_data_files with the sort strategy.

Spark is started and warmed up on a smaller table before it is timed. Nilas's times include its start. Files
are 128 MiB, since with the default of 512 MiB Spark would sort these tables in one task, on one core.
"""

from functools import partial

from pyspark.sql import SparkSession

from bench._datasets import DATASETS, TABLE, Contest, Dataset, sample
from bench._spark import started, timed
from bench.harness import MIB, Bench
from interop.harness.nilas import Nilas
from interop.harness.process import Run

FILE_SIZE = 128 * MIB


def rewrite(shared: SparkSession, nilas: Nilas) -> Run:
    arguments = f"table => '{TABLE}', strategy => 'sort', options => map('rewrite-all', 'true')"
    return timed(shared, nilas, f"CALL system.rewrite_data_files({arguments})")


def race(data: Dataset, bench: Bench) -> None:
    file_size = f"--set=write.target-file-size-bytes={bench.scaled(FILE_SIZE)}"
    with started(bench) as shared:
        rewrite(shared, sample(bench, data, bench.work / data.name))
        for presorted, case, target in (True, "sorted input", 5), (False, "unsorted input", 3):
            contest = Contest(bench, data, presorted, file_size, "--sort-by", data.sort_by)
            compactors = {
                "Nilas": partial(contest.nilas.run, "compact", TABLE, "--rewrite-all"),
                "Spark": partial(rewrite, shared, contest.nilas),
            }
            ours, theirs = bench.race(contest.contestants(compactors))
            bench.compare(case, ours, theirs, at_least=target)
            bench.figure(f"{case}: output size over Spark's", contest.size_over("Spark"), "%")


PARTS = {data.name: partial(race, data) for data in DATASETS}
