"""Runs benchmarks, each beside its peer, and prints one table. Exits with 1 if one fails or misses a target."""

import argparse
import importlib
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench._report import Report, Row, machine
from bench.harness import LONG, Bench
from interop.harness import paths

FIRST = "compact", "spark_sort", "bin_pack", "deletes", "memory", "s3_latency", "load_csv", "scan", "backfill", "upsert"
LAST = "maintain", "cleanup"
"""The others run between them, by name."""


class OutOfTime(BaseException):
    pass


def known() -> list[str]:
    names = {path.stem for path in Path(__file__).parent.glob("[a-z]*.py")}
    return [*FIRST, *sorted(names - {"harness", *FIRST, *LAST}), *LAST]


def select(name: str) -> dict[str, Callable[[Bench], None]]:
    """Returns what NAME or NAME.PART stands for, which is nothing if it is unknown."""
    stem = name.partition(".")[0]
    if stem not in known():
        return {}
    module = importlib.import_module(f"bench.{stem}")
    if not hasattr(module, "PARTS"):
        return {stem: module.run} if name == stem else {}
    return {f"{stem}.{part}": run for part, run in module.PARTS.items() if name in (stem, f"{stem}.{part}")}


def attempt(name: str, run: Callable[[Bench], None], args: argparse.Namespace, report: Report) -> None:
    """Runs one benchmark. If it raises, that is a row of the table."""
    print(f"\n## {name}", flush=True)
    began, add = time.monotonic(), partial(report.add, name)
    with tempfile.TemporaryDirectory(prefix="work-", dir=args.data, ignore_cleanup_errors=True) as work:
        bench = Bench(args.scale, args.threads, args.repeat, args.data, Path(work), args.fresh, add)
        try:
            run(bench)
        except Exception as error:
            traceback.print_exc()
            add(Row(f"{type(error).__name__}: {str(error)[-200:]}", result="FAILED"))
        finally:
            bench.finish()
    report.took(name, time.monotonic() - began)


def out_of_time(*_: object) -> None:
    raise OutOfTime


def main() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME[.PART]", help=f"any of {', '.join(known())} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input's size; targets are set for 1")
    parser.add_argument("--threads", type=int, default=cores, help="for Nilas and its peers (default: all cores)")
    parser.add_argument("--repeat", type=int, default=3, help="runs of a short contestant (default: 3)")
    parser.add_argument("--minutes", type=float, default=0, help="stop after this long (default: never)")
    parser.add_argument("--data", type=Path, default=paths.CACHE / "nilas-bench", help="keeps generated inputs")
    parser.add_argument("--fresh", action="store_true", help="generate the inputs again")
    parser.add_argument("--output", type=Path, help="where the table is written as it grows (default: DATA/results.md)")
    args = parser.parse_args()
    chosen: dict[str, Callable[[Bench], None]] = {}
    for name in args.names or known():
        if not (parts := select(name)):
            parser.error(f"no benchmark named {name}; there are {', '.join(select(name.partition('.')[0]) or known())}")
        chosen |= parts
    if min(args.scale, args.threads, args.repeat) <= 0 or args.minutes < 0:
        parser.error("--scale, --threads, --repeat and --minutes must be positive")

    args.data = args.data.absolute()
    args.data.mkdir(parents=True, exist_ok=True)
    preamble = (
        f"{machine()}; {args.threads} threads, scale {args.scale:g}. A run is given as wall time / CPU time / peak"
        f" memory: the medians of {args.repeat} runs and their highest peak, or, if marked †, a single run, as for all"
        f" that take over {LONG} s."
    )
    report = Report(preamble, args.output or args.data / "results.md")
    print(f"{preamble}\nThe table grows in {report.file}", flush=True)
    signal.signal(signal.SIGALRM, out_of_time)
    signal.setitimer(signal.ITIMER_REAL, 60 * args.minutes)
    try:
        for name, run in list(chosen.items()):
            attempt(name, run, args, report)
            del chosen[name]
        signal.alarm(0)
    except (OutOfTime, KeyboardInterrupt):
        for name in chosen:
            report.add(name, Row("the run was stopped", result="UNFINISHED"))
    print(f"\n{report.markdown()}", end="")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
