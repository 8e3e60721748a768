"""Scans and compacts a table with 50M equality deletes with --memory 256MiB, at full size and at a tenth."""

import pyarrow as pa

from bench.harness import MIB, Bench
from interop.harness import duck, process
from interop.harness.nilas import Nilas
from interop.harness.process import Run

BUDGET, TABLE = 256, "bench.t"
KEYS, DELETE_FILES, DATA_FILES = 50_000_000, 200, 40


def _measure(bench: Bench, keys: int, delete_files: int, data_files: int) -> Run:
    # The rows are the multiples of 5 and the keys those of 2, over one range that every file spans.
    end = 2 * keys

    def fill(nilas: Nilas) -> None:
        for first in range(data_files):
            ids = pa.array(range(5 * first, end, 5 * data_files), pa.int64())
            nilas.ingest(TABLE, pa.table({"id": ids, "copy": ids}), "--sort-by", "id")
        flags = ["-warehouse", nilas.warehouse, "-table", TABLE, "-keys", keys, "-files", delete_files]
        process.run([process.go_program("bench/equality"), *flags], timeout=3600)

    nilas, restore = bench.warehouse(f"deletes-{keys}-{delete_files}-{data_files}", fill)
    memory, left = f"--memory={BUDGET}MiB", range(5, end, 10)

    counted = bench.record(f"count, {keys:,} keys", nilas.run("scan", TABLE, "--count", memory, timeout=3600))
    if int(counted.stdout) != len(left):
        raise AssertionError(f"the scan counts {counted.stdout} rows, want {len(left)}")
    compacted = bench.record(f"compact, {keys:,} keys", nilas.run("compact", TABLE, memory, "--json", timeout=3600))
    query = "SELECT count(*), count(*) FILTER (id % 10 = 5 AND copy = id), sum(id) FROM read_parquet(?)"
    found = duck.connect().execute(query, [nilas.data_files(TABLE)]).fetchone()
    if found != (len(left), len(left), sum(left)):
        raise AssertionError(f"the compacted files hold {found}")
    restore()

    bench.figure(f"peak memory of the scan, {keys:,} keys", counted.peak_rss / MIB, " MiB", at_most=BUDGET)
    bench.figure(f"peak memory of the compaction, {keys:,} keys", compacted.peak_rss / MIB, " MiB", at_most=BUDGET)
    return compacted


def run(bench: Bench) -> None:
    keys = bench.scaled(KEYS // 10)
    small = _measure(bench, keys, DELETE_FILES // 10, DATA_FILES // 10)
    large = _measure(bench, 10 * keys, DELETE_FILES, DATA_FILES)
    bench.figure("CPU time of compacting ten times the keys, rows and files", large.cpu / small.cpu, "x")
