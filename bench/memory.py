"""Loads and compacts tables of awkward shapes with --memory 256MiB, at full size and at a tenth."""

import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bench._rows import digest
from bench.harness import MIB, Bench
from interop.harness import telemetry
from interop.harness.nilas import Nilas
from interop.harness.process import Run

BUDGET, TABLE = 256, "bench.t"


@dataclass(frozen=True)
class Shape:
    name: str
    size: int
    """How many there are, at full size, of what the name counts."""
    commits: Callable[[int], Iterator[tuple[pa.Table, list[str]]]]
    """Yields, for a size, the rows and flags of each ingest."""
    checked: list[str]
    sort_by: str


def _unsorted(megabytes: int) -> Iterator[tuple[pa.Table, list[str]]]:
    rows, most = megabytes * 16_700, 2_000_000
    commits = max(2, -(-rows // most))
    for seed in range(commits):
        yield telemetry.generate(rows // commits, seed), []


def _tiny_files(files: int) -> Iterator[tuple[pa.Table, list[str]]]:
    for seed in range(10):
        rows = telemetry.generate(100 * -(-files // 10), seed)
        yield rows, ["--sort-by", telemetry.SORT_BY, "--set", "write.target-row-num-per-file=100"]


def _partitions(partitions: int) -> Iterator[tuple[pa.Table, list[str]]]:
    for seed in range(4):
        rows = telemetry.generate(500 * partitions, seed)
        yield rows, ["--sort-by", telemetry.SORT_BY, "--partition-by", f"bucket({partitions}, trace_id)"]


def _columns(rows: int) -> Iterator[tuple[pa.Table, list[str]]]:
    def column(commit: int, i: int) -> pa.Array:
        values = pc.random(max(1, rows // 16), initializer=1000 * commit + i)
        whole = pc.cast(pc.multiply(values, 10 ** (1 + i % 7)), pa.int64(), safe=False)
        return (values, whole, pc.cast(whole, pa.string()))[i % 3]

    for commit in range(16):
        table = pa.table({f"c{i}": column(commit, i) for i in range(1000)})
        yield pa.Table.from_batches(table.to_batches(1000)), ["--sort-by", "c0"]


def _large_values(values: int) -> Iterator[tuple[pa.Table, list[str]]]:
    source, rows = random.Random(0), -(-values // 16)
    for _ in range(16):
        keys, blobs = [source.random() for _ in range(rows)], [source.randbytes(MIB) for _ in range(rows)]
        yield pa.Table.from_batches(pa.table({"k": keys, "v": blobs}).to_batches(4)), ["--sort-by", "k"]


_TELEMETRY = ["host", "ts", "user_id"], telemetry.SORT_BY
SHAPES = [
    Shape("MB of unsorted input", 10_000, _unsorted, *_TELEMETRY),
    Shape("tiny files in one partition", 10_000, _tiny_files, *_TELEMETRY),
    Shape("partitions", 2_000, _partitions, *_TELEMETRY),
    Shape("rows of 1,000 columns", 320_000, _columns, ["c0", "c1", "c500", "c999"], "c0"),
    Shape("values of 1 MiB", 4_000, _large_values, ["k", "v"], "k"),
]


def _measure(bench: Bench, shape: Shape, size: int) -> Run:
    limit = f"--memory={BUDGET}MiB"

    def fill(nilas: Nilas) -> None:
        peaks = [nilas.ingest(TABLE, rows, limit, *flags)["peak_memory_bytes"] for rows, flags in shape.commits(size)]
        (nilas.directory / "peak").write_text(str(max(peaks)))
        nilas.run("alter", TABLE, "--sort-by", shape.sort_by)
        (nilas.directory / "digest").write_text(str(digest(nilas.data_files(TABLE), shape.checked)))

    name = f"{size:,} {shape.name}"
    nilas, restore = bench.warehouse(f"memory{shape.commits.__name__}-{size}", fill)
    inputs = nilas.data_files(TABLE)
    done = bench.record(name, nilas.run("compact", TABLE, limit, "--json", timeout=3600))
    outputs = nilas.data_files(TABLE)
    if set(outputs) & set(inputs) or str(digest(outputs, shape.checked)) != (nilas.directory / "digest").read_text():
        raise AssertionError(f"{name}: the rows differ after compaction, or inputs are left")
    if done.json()["io"]["data_gets"] > 2 * len(inputs):
        raise AssertionError(f"{name}: {done.json()['io']} for {len(inputs)} files")
    bench.figure(f"{name}: input", sum(map(os.path.getsize, inputs)) / 1e6, " MB")
    bench.figure(f"{name}: peak of compact", done.peak_rss / MIB, " MiB", at_most=BUDGET)
    peak = int((nilas.directory / "peak").read_text())
    bench.figure(f"{name}: peak of ingest, when the input was made", peak / MIB, " MiB", at_most=BUDGET)
    restore()
    return done


def run(bench: Bench) -> None:
    for shape in SHAPES:
        size = bench.scaled(shape.size)
        # Below full size, start-up hides how the time grows.
        tenth = _measure(bench, shape, size // 10) if bench.scale >= 1 else None
        full = _measure(bench, shape, size)
        if tenth:
            bench.figure(f"{shape.name}: CPU time of ten times as many", full.cpu / tenth.cpu, "x", at_most=15)
