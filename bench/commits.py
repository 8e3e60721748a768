"""Makes 2,000 small appends with 100 snapshots kept, and compares the last with the first and with PyIceberg's."""

import json
import statistics

from bench.harness import Bench
from interop.harness import process, telemetry
from interop.harness.nilas import Nilas

APPENDS, ROWS, TABLE = 2000, 100, "bench.t"
WINDOW = 100
"""The appends that are averaged at either end. Manifests are merged once in every hundred."""
SAMPLES = 20

_PYICEBERG = """
from pathlib import Path
from interop.harness import telemetry
from interop.harness.nilas import Nilas
table = Nilas(Path({directory!r})).table({table!r})
rows = telemetry.generate({rows})
"""


def run(bench: Bench) -> None:
    program, count = process.go_program("bench/history"), max(bench.scaled(APPENDS), 2 * WINDOW)
    old, young = bench.nilas(bench.work / "old"), bench.nilas(bench.work / "young")
    lines = process.run([program, "appends", old.warehouse, count], timeout=3600).output.splitlines()
    appends = [json.loads(line) for line in lines]
    if (rows := int(old.run("scan", TABLE, "--count").stdout)) != count * ROWS:
        raise AssertionError(f"{rows} rows after {count} appends of {ROWS}")

    def mean(clock: str, part: slice) -> float:
        return 1000 * statistics.fmean(append[clock] for append in appends[part])

    first, last = slice(WINDOW), slice(-WINDOW, None)
    bench.figure(f"most manifests during {count:,} appends", max(a["manifests"] for a in appends), at_most=100)
    early, late = mean("wall", first), mean("wall", last)
    name = f"library: each of the last {WINDOW} ({late:.1f} ms) over each of the first ({early:.1f} ms)"
    bench.figure(name, late / early, "x", at_most=2)
    bench.figure("the same in CPU time", mean("cpu", last) / mean("cpu", first), "x")

    # The command loads the table anew each time, so it meets the whole history.
    process.run([program, "appends", young.warehouse, 1])
    batch = telemetry.generate(ROWS)

    def ingest(nilas: Nilas) -> float:
        return 1000 * float(nilas.ingest(TABLE, batch)["seconds"])

    on_young, on_old = map(statistics.median, zip(*((ingest(young), ingest(old)) for _ in range(SAMPLES)), strict=True))
    name = f"command, after start-up: an append to that table ({on_old:.0f} ms) over a new one ({on_young:.0f} ms)"
    bench.figure(name, on_old / on_young, "x", at_most=2)

    setup = _PYICEBERG.format(directory=str(old.directory), table=TABLE, rows=ROWS)
    theirs = 1000 * bench.python(setup, f"for _ in range({SAMPLES}): table.append(rows)").wall / SAMPLES
    bench.figure(f"library: speed over PyIceberg's append to that table ({theirs:.0f} ms)", theirs / late, "x")
