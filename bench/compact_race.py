"""Compacts a keyed table again and again, while a writer upserts into all its files without a pause."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow.compute as pc

from bench.harness import Bench
from interop.harness import duck
from interop.harness.nilas import Nilas
from interop.harness.process import Run

FILES, ROWS, CHANGES, COMPACTIONS, TABLE = 16, 8_000_000, 200, 5, "bench.keyed"


def write(nilas: Nilas, rows: int, values: dict[int, int], stop: threading.Event) -> None:
    """Gives random keys the number of the commit as their value, and notes that in `values`."""
    choice, commit = random.Random(0), 0
    while not stop.is_set():
        commit += 1
        changes = dict.fromkeys(choice.sample(range(rows), CHANGES), commit)
        nilas.run("upsert", TABLE, "-", stdin="id,value\n" + "".join(f"{key},{commit}\n" for key in changes))
        values.update(changes)


def check(nilas: Nilas, rows: int, values: dict[int, int]) -> None:
    table = nilas.table(TABLE).scan(selected_fields=("id", "value")).to_arrow()
    changed = table.filter(pc.field("value") > 0).to_pydict()
    if not len(table) == len(table["id"].unique()) == rows:
        raise AssertionError(f"PyIceberg reads {len(table)} rows, want one for each of {rows} keys")
    if dict(zip(changed["id"], changed["value"], strict=True)) != values:
        raise AssertionError("PyIceberg reads other values than were written last")


def race(version: int, bench: Bench) -> None:
    nilas, rows = bench.nilas(), bench.scaled(ROWS // FILES) * FILES
    columns = "--schema=id long not null, value long, note string"
    nilas.run("create", TABLE, columns, "--sort-by=id", f"--format-version={version}")
    for first in range(FILES):
        row = "range AS id, 0::BIGINT AS value, left(md5(range::VARCHAR), 24) AS note"
        nilas.ingest(TABLE, duck.connect().sql(f"SELECT {row} FROM range({first}, {rows}, {FILES})").to_arrow_table())
    nilas.run("alter", TABLE, "--key=id")

    def compact() -> Run:
        return nilas.run("compact", TABLE, "--rewrite-all", "--file-size=32MiB", "--json", code=None)

    values: dict[int, int] = {}
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write, nilas, rows, values, stop)
        try:
            runs = [compact() for _ in range(COMPACTIONS)]
        finally:
            stop.set()
        writer.result()
    check(nilas, rows, values)
    for failed in (run for run in runs if run.code != 0):
        print(failed.stderr, file=sys.stderr)
    busy, alone = bench.record("Nilas, beside the writer", *runs), bench.record("Nilas, alone", compact())
    if alone.code != 0:
        raise AssertionError(alone.stderr)

    case = f"compactions that committed, of {COMPACTIONS}, during {max(values.values())} upserts"
    bench.figure(case, sum(run.code == 0 for run in runs), at_least=COMPACTIONS, run=busy)
    bench.peak("beside the writer", busy, at_most=512)
    bench.figure("alone: CPU time beside the writer over this", busy.cpu / alone.cpu, "x", run=alone)


PARTS = {f"v{version}": partial(race, version) for version in (2, 3)}
