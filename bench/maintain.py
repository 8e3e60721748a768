"""Runs maintain after every ten of 1,000 small commits, and over 200 healthy tables."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow.compute as pc

from bench.harness import MIB, Bench
from interop.harness import process

COMMITS, EVERY, TABLES = 1000, 10, 200
SMALL_FILES = 30
"""The most that the policy leaves waiting."""
SIZES = {"default file size": 512 * MIB, "4 MiB files": 4 * MIB}
"""With the second, a table grows to many full files."""


def _trickle(bench: Bench, job: str, order: str, size: str) -> list[Any]:
    """Returns the totals and the table's health after each pass."""
    program, nilas = process.go_program("bench/trickle"), bench.nilas(bench.work / f"{job}, {order}, {size}")
    commits = EVERY * max(bench.scaled(COMMITS // EVERY), 2)
    flags = [f"-commits={commits}", f"-job={job}", f"-file-size={SIZES[size]}", f"-overlapping={'overlap' in order}"]
    done = process.run([program, f"-warehouse={nilas.warehouse}", *flags], timeout=3600)
    passes = [json.loads(line) for line in done.stdout.splitlines()]
    totals = passes[-1]["totals"]
    values = nilas.table("bench.t0").scan(selected_fields=("value",)).to_arrow()["value"]
    if (len(values), pc.sum(values).as_py()) != (totals["rows"], totals["sum"]):
        raise AssertionError(f"{order}, {size}: PyIceberg reads other rows than were ingested")
    return passes


def _trickles(bench: Bench) -> None:
    """These count bytes and files, not time, so they run side by side."""
    process.go_program("bench/trickle")
    cases = [("maintain", order, size) for order in ("keys in order", "overlapping keys") for size in SIZES]
    cases.append(("compact", "overlapping keys", "default file size"))
    with ThreadPoolExecutor(len(cases)) as pool:
        results = list(pool.map(lambda case: _trickle(bench, *case), cases))
    for (job, order, size), passes in zip(cases, results, strict=True):
        totals, healths = passes[-1]["totals"], [after["health"] for after in passes]
        name, amplification = f"{order}, {size}", totals["rewritten"] / totals["ingested"]
        if job != "maintain":
            bench.figure(f"{name}, with {job} instead: bytes rewritten over ingested", amplification, "x")
            continue
        bench.figure(f"{name}: bytes rewritten over ingested", amplification, "x", at_most=4)
        files, small, depth = (max(h[key] for h in healths) for key in ("data_files", "small_files", "overlap_depth"))
        name = f"most small files after a pass (at most {files} in all, {depth} deep)"
        bench.figure(name, small, at_most=SMALL_FILES)


def _healthy(bench: Bench) -> None:
    program, nilas, count = process.go_program("bench/trickle"), bench.nilas(), bench.scaled(TABLES)
    process.run([program, f"-warehouse={nilas.warehouse}", f"-tables={count}", "-commits=3"], timeout=3600)
    # A pass that read a data file would fail, whatever it reports.
    for path in list(nilas.warehouse.rglob("*.parquet")):
        path.unlink()
    (done,) = bench.race({"Nilas": lambda: nilas.run("maintain", "--all-tables", "--json")})
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    if [report["status"] for report in reports] != ["healthy"] * count:
        raise AssertionError(f"not all of {count} tables are healthy")
    data, other = (sum(report["io"][kind] for report in reports) for kind in ("data_gets", "other_gets"))
    bench.figure(f"a pass over {count} healthy tables: data files read", data, at_most=0, run=done)
    bench.figure("metadata reads for each table", other / count)


PARTS = {"trickle": _trickles, "healthy": _healthy}
