"""Counts the rows that pass a filter in 5,000 small partitioned CSV files, beside DuckDB."""

from pathlib import Path

import pyarrow.csv

from bench.harness import MIB, Bench
from interop.harness import duck, telemetry

PARTITIONS, FILES, ROWS = 50, 100, 200
# No partition is ruled out, so every file is read.
WHERE = "status >= 500 AND latency_ms > 10"


def run(bench: Bench) -> None:
    files = bench.scaled(FILES)

    def generate(directory: Path) -> None:
        for shard in range(PARTITIONS):
            rows = telemetry.generate(files * ROWS, shard)
            (directory / f"shard={shard}").mkdir()
            for i in range(files):
                pyarrow.csv.write_csv(rows.slice(i * ROWS, ROWS), directory / f"shard={shard}" / f"part-{i}.csv")

    directory, nilas = bench.cached(f"small-files-{PARTITIONS}x{files}x{ROWS}", generate), bench.nilas()
    described = duck.connect().execute(f"DESCRIBE FROM '{directory}/shard=0/part-0.csv'").fetchall()
    columns = {name: kind for name, kind, *_ in described if name != "shard"}
    source = f"'{directory}/*/*.csv'"
    explicit = f"read_csv({source}, auto_detect = false, header = true, hive_partitioning = true, columns = {columns})"
    ours, detecting, told = bench.race(
        {
            "Nilas": lambda: nilas.run("scan", directory, "--where", WHERE, "--count"),
            "DuckDB": lambda: bench.duckdb(f"SELECT count(*) FROM read_csv({source}) WHERE {WHERE}"),
            "DuckDB, given the schema": lambda: bench.duckdb(f"SELECT count(*) FROM {explicit} WHERE {WHERE}"),
        }
    )
    counts = [int(ours.stdout), detecting.json()[0][0], told.json()[0][0]]
    if len(set(counts)) != 1 or not counts[0]:
        raise AssertionError(f"the counts of Nilas and DuckDB differ or are zero: {counts}")

    size = sum(file.stat().st_size for file in directory.rglob("*.csv")) / MIB
    bench.compare(f"{PARTITIONS * files:,} CSV files, {size:.0f} MiB", ours, detecting, at_least=2)
    bench.compare("the same", ours, told)
