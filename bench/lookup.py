"""Looks up one value of the leading sort key in a compacted table, and reads the whole table, beside DuckDB."""

import os
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.harness import MIB, Bench
from interop.harness import telemetry

FILES, ROWS, TABLE = 8, 8_000_000, "bench.lookup"
# A lookup needs a key with few rows for each value. The whole of every matching row is read.
KEY = "trace_id"


def run(bench: Bench) -> None:
    rows = bench.scaled(ROWS // FILES)

    def generate(directory: Path) -> None:
        nilas = bench.nilas(directory)
        for seed in range(FILES):
            nilas.ingest(TABLE, telemetry.generate(rows, seed), "--sort-by", KEY)
        nilas.run("compact", TABLE)

    nilas = bench.nilas(bench.cached(f"lookup-{FILES}x{rows}", generate))
    files = nilas.data_files(TABLE)
    size = sum(map(os.path.getsize, files))
    keys = pq.read_table(files, columns=[KEY])[KEY].drop_null()

    shares = []
    for tenth in range(10):
        key = keys[len(keys) * (2 * tenth + 1) // 20].as_py()
        found = nilas.json("scan", TABLE, "--where", f"{KEY} = '{key}'", "-o", bench.work / "found.jsonl")
        if found["rows"] != pc.sum(pc.equal(keys, key)).as_py():
            raise AssertionError(f"the lookup of {key} found {found['rows']} rows")
        shares.append(100 * found["io"]["bytes_read"] / size)
    bench.figure("table", size / MIB, " MiB")
    bench.figure("share of the table read by the worst of ten lookups", max(shares), "%", at_most=2)

    parquet, where = f"read_parquet({files})", f"{KEY} = '{key}'"
    bench.race(
        {
            "Nilas, lookup": lambda: nilas.run("scan", TABLE, "--where", where),
            "DuckDB, lookup": lambda: bench.duckdb(f"SELECT COLUMNS(*)::VARCHAR FROM {parquet} WHERE {where}"),
        }
    )
    ours, theirs = bench.race(
        {
            "Nilas, all to CSV": lambda: nilas.run("scan", TABLE, "-o", os.devnull, "--output-format", "csv"),
            "DuckDB, all to CSV": lambda: bench.duckdb(
                f"COPY (FROM {parquet}) TO '{os.devnull}' (FORMAT csv, USE_TMP_FILE false)"
            ),
        }
    )
    bench.figure("speed of writing all rows as CSV over DuckDB's", theirs.wall / ours.wall, "x")
