"""Compacts 64 fully overlapping sorted files of telemetry, beside DuckDB sorting the same files into one."""

import os

import pyarrow.parquet as pq

from bench._rows import check_sorted, digest
from bench.harness import MIB, Bench
from interop.harness import telemetry
from interop.harness.nilas import Nilas
from interop.harness.process import Run

FILES, ROWS, TABLE = 64, 8_000_000, "bench.telemetry"


def run(bench: Bench) -> None:
    rows = bench.scaled(ROWS // FILES)

    def fill(nilas: Nilas) -> None:
        for seed in range(FILES):
            nilas.ingest(TABLE, telemetry.generate(rows, seed), "--sort-by", telemetry.SORT_BY)

    nilas, reset = bench.warehouse(f"compact-{FILES}x{rows}", fill)

    def compact() -> Run:
        reset()
        return nilas.run("compact", TABLE, "--json")

    inputs, sorted_by_duckdb = nilas.data_files(TABLE), str(bench.work / "sorted.parquet")
    if len(inputs) != FILES:
        raise AssertionError(f"{len(inputs)} input files, want {FILES}")
    copy = (
        f"COPY (SELECT * FROM read_parquet({inputs}) ORDER BY {telemetry.SORT_BY}) "
        f"TO '{sorted_by_duckdb}' (FORMAT parquet, COMPRESSION zstd)"
    )
    ours, theirs = bench.race({"Nilas": compact, "DuckDB": lambda: bench.duckdb(copy)})

    outputs, columns = nilas.data_files(TABLE), pq.read_schema(inputs[0]).names
    if set(outputs) & set(inputs):
        raise AssertionError("compaction left input files in the table")
    digests = [digest(files, columns) for files in (inputs, outputs, [sorted_by_duckdb])]
    if len(set(digests)) != 1:
        raise AssertionError(f"the rows of the input, Nilas and DuckDB differ: {digests}")
    for file in outputs:
        check_sorted(file)

    size, peer_size = sum(map(os.path.getsize, outputs)), os.path.getsize(sorted_by_duckdb)
    bench.figure("rows", rows * FILES)
    bench.figure("input", sum(map(os.path.getsize, inputs)) / MIB, " MiB")
    bench.figure("Nilas's output", size / MIB, " MiB")
    bench.figure("DuckDB's output", peer_size / MIB, " MiB")
    bench.figure("speed over DuckDB's", theirs.wall / ours.wall, "x", at_least=2)
    bench.figure("CPU time of DuckDB over Nilas's", theirs.cpu / ours.cpu, "x")
    bench.figure("output size over DuckDB's", 100 * size / peer_size, "%", at_most=105)
    bench.figure("peak memory", ours.peak_rss / MIB, " MiB", at_most=512)
    bench.figure("GETs per input file", ours.json()["io"]["data_gets"] / FILES, at_most=2)
    reset()
