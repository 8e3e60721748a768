"""Measures contestants, keeps their inputs and reports targets."""

import os
import shutil
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from interop.harness import paths, process
from interop.harness.nilas import Nilas
from interop.harness.process import Run

MIB = 1 << 20

_TIMED = """
import sys, time
exec(sys.argv[1])
_wall, _cpu = time.monotonic(), time.process_time()
exec(sys.argv[2])
print(file=sys.stderr)
print(time.monotonic() - _wall, time.process_time() - _cpu, file=sys.stderr)
"""


@dataclass
class Bench:
    """What one benchmark runs with. A wrong result is not a missed target: the benchmark raises."""

    scale: float
    threads: int
    repeat: int
    data: Path
    work: Path
    """An empty directory that is removed afterwards."""
    fresh: bool
    missed: int = 0
    _runs: list[Sequence[str]] = field(default_factory=list)
    _figures: list[Sequence[str]] = field(default_factory=list)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def cached(self, name: str, generate: Callable[[Path], None]) -> Path:
        """Returns a directory that `generate` filled, now or in an earlier run. The name must state its size."""
        directory = self.data / name
        complete = self.data / f"{name}.complete"
        if self.fresh or not (complete.exists() and directory.exists()):
            print(f"generating {directory}", file=sys.stderr, flush=True)
            complete.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            generate(directory)
            complete.touch()
        return directory

    def nilas(self, directory: Path | None = None) -> Nilas:
        """Returns the command on the benchmark's threads, with a warehouse in `directory` or the work directory."""
        nilas = Nilas(directory or self.work)
        nilas.env["NILAS_THREADS"] = str(self.threads)
        return nilas

    def warehouse(self, name: str, fill: Callable[[Nilas], None]) -> tuple[Nilas, Callable[[], None]]:
        """Returns the command on a cached warehouse as `fill` left it, and a function that restores that state."""

        def generate(directory: Path) -> None:
            nilas = self.nilas(directory)
            fill(nilas)
            shutil.copytree(nilas.warehouse, directory / "original", copy_function=_link)

        nilas = self.nilas(self.cached(name, generate))

        def restore() -> None:
            # A table's locations are absolute, so the copy goes back to the original place.
            shutil.rmtree(nilas.warehouse, ignore_errors=True)
            shutil.copytree(nilas.directory / "original", nilas.warehouse, copy_function=_link)

        restore()
        return nilas, restore

    def python(self, setup: str, statement: str) -> Run:
        """Runs a peer in a new interpreter. Only `statement` is timed, so start-up and imports cost it nothing."""
        threads = {"OMP_NUM_THREADS": str(self.threads)}
        done = process.run([sys.executable, "-c", _TIMED, setup, statement], cwd=paths.ROOT, env=threads, timeout=3600)
        wall, cpu = done.stderr.splitlines()[-1].split()
        return replace(done, wall=float(wall), cpu=float(cpu))

    def duckdb(self, sql: str) -> Run:
        """Runs SQL in a new DuckDB. The run's `json()` is the list of result rows."""
        spill = f"SET temp_directory = '{self.work}/duckdb'"
        setup = f"import json; from interop.harness import duck; db = duck.connect({self.threads}).execute({spill!r})"
        return self.python(setup, f"print(json.dumps(db.execute({sql!r}).fetchall(), default=str))")

    def race(self, contestants: Mapping[str, Callable[[], Run]]) -> list[Run]:
        """Runs the contestants in turn, repeatedly, and records each one's median times and highest peak.

        The results are in the contestants' order, with the output of the last round.
        """
        rounds = [[contestant() for contestant in contestants.values()] for _ in range(self.repeat)]
        return [self.record(name, *runs) for name, *runs in zip(contestants, *rounds, strict=True)]

    def record(self, name: str, *runs: Run) -> Run:
        """Adds a line to the table of measurements."""
        walls = [run.wall for run in runs]
        cpu, peak = statistics.median(run.cpu for run in runs), max(run.peak_rss for run in runs)
        summary = replace(runs[-1], wall=statistics.median(walls), cpu=cpu, peak_rss=peak)
        spread = f"{min(walls):.2f} to {max(walls):.2f}" if len(runs) > 1 else ""
        self._runs.append((name, f"{summary.wall:.2f}", spread, f"{cpu:.2f}", f"{peak / MIB:.0f}"))
        return summary

    def figure(
        self, name: str, value: float, unit: str = "", *, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        """Adds a line to the table of figures. With a bound it is a target."""
        bounds = {"at least": at_least, "at most": at_most}
        target = ", ".join(f"{word} {bound:g}{unit}" for word, bound in bounds.items() if bound is not None)
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        self.missed += not met
        shown = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
        self._figures.append((name, shown + unit, target, target and ("met" if met else "MISSED")))

    def report(self) -> str:
        runs = _table(("run", "wall s", "range", "CPU s", "peak MiB"), self._runs)
        return "\n\n".join(filter(None, (runs, _table(("figure", "measured", "target", "result"), self._figures))))


def _link(source: str, target: str) -> None:
    """Copies the catalog, which changes in place, and links the rest, which never does."""
    (shutil.copy if "catalog.db" in source else os.link)(source, target)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lays rows out as Markdown."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
