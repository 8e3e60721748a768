"""Compacts 64 files of a table without a sort order, beside iceberg-go's bin-packing. Both times include the start."""

from functools import partial

from bench._datasets import DATASETS, TABLE, Contest
from bench.harness import Bench
from interop.harness import paths, process


def run(bench: Bench) -> None:
    peer = paths.ROOT / "bin" / "icebergo"
    process.run(["go", "build", "-o", peer, "./bench/icebergo"], cwd=paths.ROOT)
    for data in DATASETS:
        contest = Contest(bench, data, False)
        command = [peer, "-warehouse", contest.nilas.warehouse, "-table", TABLE]
        compactors = {
            f"Nilas, {data.name}": partial(contest.nilas.run, "compact", TABLE),
            f"iceberg-go, {data.name}": partial(process.run, command, env={"GOMAXPROCS": str(bench.threads)}),
        }
        ours, theirs = bench.race(contest.contestants(compactors))
        our_size, their_size = contest.output_size.values()
        bench.figure(f"{data.name}: speed over iceberg-go's", theirs.wall / ours.wall, "x")
        bench.figure(f"{data.name}: CPU time of iceberg-go over Nilas's", theirs.cpu / ours.cpu, "x")
        bench.figure(f"{data.name}: output size over iceberg-go's", 100 * our_size / their_size, "%")
