"""The one table that all benchmarks fill."""

import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

_HEADER = "Benchmark", "Case", "Nilas", "Peer", "Figure", "Target", "Result"


@dataclass(frozen=True)
class Row:
    case: str
    ours: str = ""
    theirs: str = ""
    figure: str = ""
    target: str = ""
    result: str = ""


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{model}, {platform.system()}, load {os.getloadavg()[0]:.1f}"


@dataclass
class Report:
    """Prints each row as it comes, and keeps `file` up to date, so that a run that is cut short loses nothing."""

    preamble: str
    file: Path
    _rows: list[tuple[str, Row]] = field(default_factory=list)
    _seconds: dict[str, float] = field(default_factory=dict)

    def add(self, benchmark: str, row: Row) -> None:
        self._rows.append((benchmark, row))
        print(_line(astuple(row)), flush=True)
        self.file.write_text(self.markdown())

    def took(self, benchmark: str, seconds: float) -> None:
        self._seconds[benchmark] = seconds
        print(f"{benchmark} took {seconds:.0f} s", flush=True)
        self.file.write_text(self.markdown())

    @property
    def passed(self) -> bool:
        return all(row.result in ("", "met") for _, row in self._rows)

    def markdown(self) -> str:
        lines: list[Sequence[str]] = [_HEADER, ["---"] * len(_HEADER)]
        previous = ""
        for benchmark, row in self._rows:
            lines.append((f"`{benchmark}`" if benchmark != previous else "", *astuple(row)))
            previous = benchmark
        table = "\n".join(map(_line, lines))
        each = ", ".join(f"`{name}` {seconds:.0f}" for name, seconds in self._seconds.items())
        total = f"With inputs and checks, this took {sum(self._seconds.values()) / 60:.0f} minutes. In seconds: {each}."
        return f"{self.preamble}\n\n{table}\n\n{total}\n"
