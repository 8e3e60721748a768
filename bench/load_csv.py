"""Loads a 2M-row CSV file into a sorted table, beside PyIceberg with pyarrow, and then ten times as much."""

import shutil
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from bench._rows import check_sorted, digest
from bench.harness import MIB, Bench
from interop.harness import telemetry
from interop.harness.process import Run

ROWS, TIMES, TABLE, MEMORY_MIB = 2_000_000, 10, "bench.logs", 1024

_SETUP = """
import pyarrow as pa, pyarrow.csv, pyarrow.parquet, pyiceberg.io.pyarrow
from pyiceberg.catalog.sql import SqlCatalog
pa.set_cpu_count({threads})
catalog = SqlCatalog("peer", uri="sqlite:///{home}/catalog.db", warehouse="file://{home}")
catalog.create_namespace("bench")
"""
# PyIceberg does not sort what it writes, so pyarrow does. Its reader takes fractions of a second for
# nanoseconds, which the table cannot hold.
_LOAD = """
options = pa.csv.ConvertOptions(column_types={{"ts": pa.timestamp("us", "UTC")}})
rows = pa.csv.read_csv("{file}", convert_options=options).sort_by([(name, "ascending") for name in {keys}])
catalog.create_table("{table}", rows.schema).append(rows)
"""


def _generate(rows: int, parts: int, directory: Path) -> None:
    with (directory / "logs.csv").open("wb") as file:
        for seed in range(parts):
            options = pyarrow.csv.WriteOptions(include_header=seed == 0)
            pyarrow.csv.write_csv(telemetry.generate(rows, seed), file, options)


def run(bench: Bench) -> None:
    rows, nilas, home = bench.scaled(ROWS), bench.nilas(), bench.work / "peer"
    small, large = (bench.cached(f"load-csv-{n}x{rows}", partial(_generate, rows, n)) / "logs.csv" for n in (1, TIMES))
    keys = telemetry.SORT_BY.split(", ")

    def load(file: Path) -> Run:
        shutil.rmtree(nilas.warehouse, ignore_errors=True)
        flags = ("--sort-by", telemetry.SORT_BY, "--memory", f"{MEMORY_MIB}MiB", "--json")
        return nilas.run("ingest", TABLE, file, *flags)

    def load_with_peer() -> Run:
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        setup = _SETUP.format(threads=bench.threads, home=home)
        return bench.python(setup, _LOAD.format(file=small, keys=keys, table=TABLE))

    ours, theirs = bench.race({"Nilas": lambda: load(small), "PyIceberg": load_with_peer})
    outputs, peer_outputs = nilas.data_files(TABLE), [str(file) for file in home.rglob("*.parquet")]
    columns = pyarrow.parquet.read_schema(peer_outputs[0]).names
    if digest(outputs, columns) != digest(peer_outputs, columns):
        raise AssertionError("the rows of Nilas and PyIceberg differ")
    for file in outputs:
        check_sorted(file)

    tenfold = bench.record(f"Nilas, {TIMES} times the rows", load(large))
    if digest(nilas.data_files(TABLE), keys)[0] != TIMES * rows:
        raise AssertionError(f"the larger table does not have {TIMES * rows} rows")

    bench.figure("rows", rows)
    bench.figure("input", small.stat().st_size / MIB, " MiB")
    bench.figure("speed over PyIceberg's", theirs.wall / ours.wall, "x", at_least=1.5)
    bench.figure("CPU time of PyIceberg over Nilas's", theirs.cpu / ours.cpu, "x")
    bench.figure(f"time for {TIMES} times the rows", tenfold.wall / ours.wall, "x", at_most=1.5 * TIMES)
    bench.figure("peak memory of either load", max(ours.peak_rss, tenfold.peak_rss) / MIB, " MiB", at_most=MEMORY_MIB)
