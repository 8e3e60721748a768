"""Runs benchmarks, each beside its peer. Exits with 1 if a target is missed."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from bench.harness import Bench
from interop.harness import paths


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{model}, {platform.system()}, load {os.getloadavg()[0]:.1f}"


def main() -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "harness")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input's size; targets are set for 1")
    parser.add_argument("--threads", type=int, default=cores, help="for Nilas and its peers (default: all cores)")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each contestant; the median counts (default: 3)")
    parser.add_argument("--data", type=Path, default=paths.CACHE / "nilas-bench", help="keeps generated inputs")
    parser.add_argument("--fresh", action="store_true", help="generate the inputs again")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if min(args.scale, args.threads, args.repeat) <= 0:
        parser.error("--scale, --threads and --repeat must be positive")

    print(f"{machine()}; {args.threads} threads, scale {args.scale:g}, median of {args.repeat}")
    data = args.data.absolute()
    data.mkdir(parents=True, exist_ok=True)
    missed = 0
    for name in args.names or known:
        module = importlib.import_module(f"bench.{name}")
        print(f"\n## {name}: {(module.__doc__ or '').splitlines()[0]}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="work-", dir=data) as work:
            bench = Bench(args.scale, args.threads, args.repeat, data, Path(work), args.fresh)
            module.run(bench)
        print(bench.report(), flush=True)
        missed += bench.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
