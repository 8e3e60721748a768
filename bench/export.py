"""Exports partitioned directories and merges small Parquet files, beside DuckDB's COPY with the same codec."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from bench.harness import Bench
from interop.harness import duck, telemetry
from interop.harness.process import Run

ROWS, FILES, SMALL_FILES = 2_000_000, 64, 2000


def _files(bench: Bench, count: int, codec: str) -> Path:
    """Returns a directory of files as pyarrow writes them."""
    rows = bench.scaled(ROWS)

    def generate(directory: Path) -> None:
        for seed in range(FILES):
            some, parts = telemetry.generate(max(rows // FILES, 1), seed), max(count // FILES, 1)
            each = -(-len(some) // parts)
            for part in range(parts):
                file = directory / f"{seed:02}-{part:03}.parquet"
                pq.write_table(some.slice(part * each, each), file, compression=codec)

    return bench.cached(f"export-{rows}-{count}-{codec}", generate)


def _race(bench: Bench, case: str, source: Path, flags: list[str], options: str) -> None:
    nilas, target, database = bench.nilas(), bench.work / "out", duck.connect()
    columns = pq.read_schema(next(source.iterdir())).names
    query = f"SELECT count(*), sum(hash({', '.join(f'{name}::text' for name in columns)})) FROM "
    rows = f"read_parquet('{source}/*.parquet')"
    want, sizes = database.execute(query + rows).fetchall(), {}

    def attempt(name: str, export: Callable[[], Run]) -> Run:
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        os.sync()
        run = export()
        files = [file for file in target.rglob("*") if file.is_file()]
        if name not in sizes and database.execute(f"{query} '{target}/**/*{files[0].suffix}'").fetchall() != want:
            raise AssertionError(f"{name} changed the rows")
        sizes[name] = sum(file.stat().st_size for file in files)
        return run

    to = target if "PARTITION_BY" in options else target / "all.parquet"
    contestants: dict[str, Callable[[], Run]] = {
        "Nilas": partial(nilas.run, "export", source, target, *flags),
        "DuckDB": partial(bench.duckdb, f"COPY (FROM {rows}) TO '{to}' ({options})"),
    }
    ours, theirs = bench.race({name: partial(attempt, name, export) for name, export in contestants.items()})
    bench.compare(case, ours, theirs, at_least=1)
    bench.figure("the same: output size over DuckDB's", 100 * sizes["Nilas"] / sizes["DuckDB"], "%")


def partitioned(bench: Bench) -> None:
    source = _files(bench, FILES, "zstd")
    for codec, key in ("zstd", "service"), ("snappy", "service"), ("zstd", "host"):
        flags = ["--partition-by", key, "--compression", codec]
        _race(bench, f"by {key}, {codec}", source, flags, f"FORMAT parquet, PARTITION_BY ({key}), COMPRESSION {codec}")


def text(bench: Bench) -> None:
    source = _files(bench, FILES, "zstd")
    for name, ours, theirs in ("CSV", "csv", "csv"), ("JSON Lines", "jsonl", "json"):
        flags = ["--partition-by", "service", "--output-format", ours]
        _race(bench, f"by service, {name}", source, flags, f"FORMAT {theirs}, PARTITION_BY (service)")


def merge(bench: Bench) -> None:
    for count, codec in (FILES, "zstd"), (max(bench.scaled(SMALL_FILES) // FILES, 2) * FILES, "snappy"):
        _race(
            bench, f"{count:,} files, {codec}", _files(bench, count, codec), [], f"FORMAT parquet, COMPRESSION {codec}"
        )


PARTS = {"partitioned": partitioned, "text": text, "merge": merge}
