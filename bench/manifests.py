"""Deletes one partition of a 100,000-file table, beside PyIceberg, and rewrites the table's manifests."""

import datetime
from pathlib import Path

from bench.harness import Bench
from interop.harness import process
from interop.harness.nilas import Nilas, local
from interop.harness.process import Run

FILES, TABLE, DAY = 100_000, "bench.t", datetime.date(2027, 6, 1)

_PYICEBERG = """
from pathlib import Path
from interop.harness.nilas import Nilas
table = Nilas(Path({directory!r})).table({table!r})
"""


def _manifests(nilas: Nilas) -> tuple[list[Path], list[Path]]:
    """Returns the manifests whose summaries, as PyIceberg reads them, take in DAY, and the others."""
    table, day = nilas.table(TABLE), (DAY - datetime.date(1970, 1, 1)).days
    snapshot = table.current_snapshot()
    assert snapshot is not None
    near: list[Path] = []
    far: list[Path] = []
    for manifest in snapshot.manifests(table.io):
        assert manifest.partitions
        bounds = (manifest.partitions[0].lower_bound, manifest.partitions[0].upper_bound)
        lower, upper = (int.from_bytes(bound or b"", "little") for bound in bounds)
        (near if lower <= day <= upper else far).append(Path(local(manifest.manifest_path)))
    return near, far


def _files(nilas: Nilas) -> int:
    snapshot = nilas.table(TABLE).current_snapshot()
    assert snapshot is not None
    assert snapshot.summary is not None
    return int(snapshot.summary["total-data-files"] or 0)


def run(bench: Bench) -> None:
    count = max(bench.scaled(FILES), 10_000)

    def fill(nilas: Nilas) -> None:
        process.run([process.go_program("bench/history"), "files", nilas.warehouse, count], timeout=3600)

    nilas, reset = bench.warehouse(f"manifests-{count}", fill)

    def delete(stage: str) -> Run:
        near, far = _manifests(nilas)
        # With the other manifests gone, the delete can succeed only if it opens none of them.
        for manifest in far:
            manifest.unlink()
        done = nilas.run("delete", TABLE, "--partition", f"ts_day={DAY}", "--json")
        name = f"reads by the delete, when {len(near):,} of {len(near) + len(far):,} manifests can hold the partition"
        reads[stage] = name, done.json()["io"]["other_gets"]
        left.add(_files(nilas))
        return done

    def ours() -> Run:
        reset()
        return delete("before")

    def theirs() -> Run:
        reset()
        rows = f"ts >= '{DAY}T00:00:00+00:00' and ts < '{DAY + datetime.timedelta(1)}T00:00:00+00:00'"
        done = bench.python(_PYICEBERG.format(directory=str(nilas.directory), table=TABLE), f"table.delete({rows!r})")
        left.add(_files(nilas))
        return done

    def rewrite() -> Run:
        reset()
        return nilas.run("rewrite-manifests", TABLE, "--json")

    reads: dict[str, tuple[str, int]] = {}
    left: set[int] = set()
    deleted, peer = bench.race({"Nilas": ours, "PyIceberg": theirs})
    (rewritten,) = bench.race({"Nilas: rewrite-manifests": rewrite})
    files = _files(nilas)
    if rewritten.json()["entries"] != files or not nilas.json("rewrite-manifests", TABLE).get("nothing_to_do"):
        raise AssertionError("rewrite-manifests missed files, or found more to do on a second run")
    again = bench.record("Nilas: delete after rewriting", delete("after"))
    if left != {files - count // 1000}:
        raise AssertionError(f"the deletes left {left} of {files} files")

    bench.compare(f"delete a partition of {files:,} files", deleted, peer)
    bench.figure(*reads["before"])
    bench.peak("rewrite-manifests", rewritten, at_most=512)
    bench.figure(*reads["after"], run=again)
    reset()
