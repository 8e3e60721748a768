"""Loads, compacts, scans and appends on S3 with 30 ms added to each request, beside PyIceberg.

The server is SeaweedFS on loopback and the catalog is local, so the delay is all that stands for a network.
PyIceberg runs once. It has no compaction, so it reads the table, sorts it and overwrites.
"""

import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench import _delay
from bench.harness import Bench
from interop.harness import duck, s3, telemetry
from interop.harness.nilas import Nilas
from interop.harness.process import Run

DELAY_MS, FILES, ROWS, FEW, TABLE = 30, 64, 1_000_000, 100, "bench.telemetry"
KEYS = [(name, "ascending") for name in telemetry.SORT_BY.split(", ")]

_IMPORTS = """
from pathlib import Path
import pyarrow as pa, pyarrow.parquet as pq, pyiceberg.io.pyarrow, pyiceberg.catalog.sql
from interop.harness.nilas import Nilas
catalog = Nilas(Path({directory!r}), {config!r}).pyiceberg()
"""
_SCAN = """
rows = table.scan().to_arrow()
with pa.ipc.new_file({output!r}, rows.schema) as out:
    out.write_table(rows)
"""


def _digest(rows: pa.Table) -> tuple[int, ...]:
    summary = f"count(*), sum(hash({', '.join(sorted(rows.column_names))}))"
    return duck.connect().from_arrow(rows).aggregate(summary).fetchall()[0]


@dataclass
class _Contest:
    """Runs every contestant through one proxy, on the table as it was when the race began."""

    bench: Bench
    nilas: Nilas
    proxy: _delay.Proxy

    def race(self, job: str, args: list[object], statement: str, check: Callable[[], None]) -> None:
        # Files on S3 never change, so the catalog alone says what the table holds.
        saved = self.bench.work / "saved"
        shutil.copytree(self.nilas.warehouse, saved)

        def attempt(delay_ms: int, work: Callable[[], Run], *, checked: bool) -> Run:
            self.proxy.delay = delay_ms / 1000
            self.proxy.requests.clear()
            done = work()
            print(f"{job}, {delay_ms} ms: {done.wall:.2f} s, {len(self.proxy.requests)} requests", flush=True)
            self.proxy.delay = 0
            if checked:
                check()
            shutil.rmtree(self.nilas.warehouse)
            shutil.copytree(saved, self.nilas.warehouse)
            return done

        setup = _IMPORTS.format(directory=str(self.nilas.directory), config=self.nilas.config)
        command, rounds = partial(self.nilas.run, *args), range(self.bench.repeat)
        peer = partial(self.bench.python, setup, f"table = catalog.load_table({TABLE!r})\n{statement}")
        near = statistics.median(attempt(0, command, checked=False).wall for _ in rounds)
        ours = self.bench.record("Nilas", *(attempt(DELAY_MS, command, checked=n == 0) for n in rounds))
        theirs = self.bench.record("PyIceberg", attempt(DELAY_MS, peer, checked=True))
        self.bench.compare(f"{job} ({near:.2f} s with no delay)", ours, theirs)
        shutil.rmtree(saved)

    def holds(self, want: pa.Table, *, merged: bool = False) -> None:
        table = self.nilas.table(TABLE)
        rows = table.scan().to_arrow()
        if _digest(rows) != _digest(want):
            raise AssertionError("the table has the wrong rows")
        if merged:
            keys = rows.select([name for name, _ in KEYS])
            if len(list(table.scan().plan_files())) != 1 or not keys.equals(keys.sort_by(KEYS)):
                raise AssertionError("the table is not one sorted file")


def _check_output(path: Path, want: pa.Table) -> None:
    content = path.read_bytes()
    path.unlink()
    reader = pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream
    if _digest(reader(content).read_all()) != _digest(want):
        raise AssertionError("the scan gave the wrong rows")


def run(bench: Bench) -> None:
    rows = telemetry.generate(FILES * bench.scaled(ROWS // FILES))
    few = telemetry.generate(FEW, seed=1)
    large, small, output = bench.work / "rows.parquet", bench.work / "few.parquet", bench.work / "scanned.arrow"
    pq.write_table(rows, large)
    pq.write_table(few, small)
    (bench.work / "server").mkdir()
    with s3.serve(bench.work / "server") as server, _delay.serve(server.port) as proxy:

        def contest(name: str) -> _Contest:
            nilas = Nilas(bench.work / name, server.config(proxy.port))
            nilas.env["NILAS_THREADS"] = str(bench.threads)
            return _Contest(bench, nilas, proxy)

        def append(to: _Contest, job: str, source: Path, want: pa.Table) -> None:
            statement = f"table.append(pq.read_table({str(source)!r}))"
            to.race(job, ["ingest", TABLE, source], statement, partial(to.holds, want))

        young = contest("young")
        young.nilas.ingest(TABLE, few)
        append(young, f"ingest of {len(rows):,} rows", large, pa.concat_tables([few, rows]))
        append(young, f"commit of {FEW} rows", small, pa.concat_tables([few, few]))

        # Each file takes every 64th row, so all of them overlap.
        old = contest("old")
        for first in range(FILES):
            part = rows.take(pa.array(range(first, len(rows), FILES)))
            old.nilas.ingest(TABLE, part, "--sort-by", telemetry.SORT_BY)
        old.race(
            f"scan of {FILES} files",
            ["scan", TABLE, "--output", output],
            _SCAN.format(output=str(output)),
            partial(_check_output, output, rows),
        )
        old.race(
            f"compaction of {FILES} files",
            ["compact", TABLE],
            f"table.overwrite(table.scan().to_arrow().sort_by({KEYS!r}))",
            partial(old.holds, rows, merged=True),
        )
