"""Looks up one value of the leading sort key in a compacted table, beside DuckDB."""

import os

import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench._datasets import TABLE, TELEMETRY
from bench.harness import MIB, Bench

# A lookup needs a key with few rows for each value. The whole of every matching row is read.
KEY = "trace_id"


def run(bench: Bench) -> None:
    nilas, restore = TELEMETRY.table(bench, presorted=False)
    nilas.run("alter", TABLE, "--sort-by", KEY)
    nilas.run("compact", TABLE)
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
    bench.figure(f"share of {size / MIB:.0f} MiB read by the worst of ten lookups", max(shares), "%", at_most=2)

    parquet, where = f"read_parquet({files})", f"{KEY} = '{key}'"
    ours, theirs = bench.race(
        {
            "Nilas": lambda: nilas.run("scan", TABLE, "--where", where),
            "DuckDB": lambda: bench.duckdb(f"SELECT COLUMNS(*)::VARCHAR FROM {parquet} WHERE {where}"),
        }
    )
    bench.compare("one lookup", ours, theirs)
    restore()
