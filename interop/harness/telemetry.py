"""The generated request logs of internal/telemetry."""

from functools import cache
from pathlib import Path

import pyarrow as pa

from interop.harness import paths, process

SORT_BY = "service, host, ts"


@cache
def _generator() -> Path:
    program = paths.ROOT / "bin" / "telemetry"
    process.run(["go", "build", "-o", program, "./bench/telemetry"], cwd=paths.ROOT)
    return program


def generate(rows: int, seed: int = 0) -> pa.Table:
    """Returns one day of logs in time order. The outputs of different seeds overlap fully in SORT_BY."""
    return pa.ipc.open_stream(process.run([_generator(), "-rows", rows, "-seed", seed]).output).read_all()
