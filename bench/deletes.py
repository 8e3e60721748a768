"""Scans and compacts a table with 50M equality deletes with --memory 256MiB, at full size and at a tenth."""

import pyarrow as pa

from bench.harness import Bench, Timing
from interop.harness import duck, process
from interop.harness.nilas import Nilas

BUDGET, TABLE = 256, "bench.t"
KEYS, DELETE_FILES, DATA_FILES = 50_000_000, 200, 40


def _measure(bench: Bench, keys: int, delete_files: int, data_files: int) -> Timing:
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

    counted = bench.record(f"Nilas: count, {keys:,} keys", nilas.run("scan", TABLE, "--count", memory, timeout=3600))
    if int(counted.stdout) != len(left):
        raise AssertionError(f"the scan counts {counted.stdout} rows, want {len(left)}")
    bench.peak(f"count rows under {keys:,} equality deletes", counted, at_most=BUDGET)
    compacted = bench.record(f"Nilas: compact, {keys:,} keys", nilas.run("compact", TABLE, memory, timeout=3600))
    query = "SELECT count(*), count(*) FILTER (id % 10 = 5 AND copy = id), sum(id) FROM read_parquet(?)"
    found = duck.connect().execute(query, [nilas.data_files(TABLE)]).fetchone()
    if found != (len(left), len(left), sum(left)):
        raise AssertionError(f"the compacted files hold {found}")
    restore()
    bench.peak("compact them", compacted, at_most=BUDGET)
    return compacted


def run(bench: Bench) -> None:
    keys = bench.scaled(KEYS // 10)
    small = _measure(bench, keys, DELETE_FILES // 10, DATA_FILES // 10)
    large = _measure(bench, 10 * keys, DELETE_FILES, DATA_FILES)
    # Below full size, start-up hides how the time grows.
    linear = 15 if bench.scale >= 1 else None
    bench.figure("CPU time of compacting over that of the tenth", large.cpu / small.cpu, "x", at_most=linear)
