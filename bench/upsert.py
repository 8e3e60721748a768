"""Upserts 10,000 random changes into 1M rows beside PyIceberg and Spark's MERGE, then 1M into 50M in 512 MiB.

Nine in ten of the first changes update a row and the rest insert one, since PyIceberg's upsert cannot delete. Spark
merges on read, as Nilas does, and is warmed up first. Nilas's times include its start.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from bench._datasets import TABLE
from bench._spark import started, timed
from bench.harness import Bench
from interop.harness import duck
from interop.harness.nilas import Nilas
from interop.harness.process import Run

BUDGET = 512
CHECKSUM = "SELECT count(*), sum(hash(id, customer, status, amount, placed, note)) FROM"


def _orders(ids: str, version: int) -> str:
    """Returns a query for one version of the rows with the given ids."""
    return f"""
        SELECT id, (h % 1000003)::BIGINT AS customer,
            ['new', 'paid', 'sent', 'returned'][(h // 7 % 4)::INT + 1] AS status, (h // 11 % 100000) / 100 AS amount,
            TIMESTAMPTZ '2026-01-01' + to_seconds((h // 13 % 31536000)::BIGINT) AS placed, hex(h) AS note
        FROM (SELECT id, hash(id, {version}) AS h FROM ({ids}))"""


def _sql(bench: Bench, statement: str) -> list[tuple[int, ...]]:
    db = duck.connect(bench.threads).execute(f"SET temp_directory = '{bench.work}/duckdb'")
    return db.execute(statement).fetchall()


class Contest:
    """A table with even ids, and changes to it. One change in ten inserts an odd id, anywhere in the table."""

    def __init__(self, bench: Bench, rows: int, changes: int) -> None:
        self.bench, self.old = bench, _orders(f"SELECT 2 * range AS id FROM range({rows})", 0)
        self.nilas, self.restore = bench.warehouse(f"orders-{rows}", self._fill)
        chosen = f"SELECT range AS n FROM range({rows}) ORDER BY hash(range, 'chosen') LIMIT {changes}"
        self.changes = bench.work / f"changes-{rows}.parquet"
        new = _orders(f"SELECT 2 * n + (hash(n, 'new') % 10 = 0)::INT AS id FROM ({chosen})", 1)
        _sql(bench, f"COPY ({new}) TO '{self.changes}'")
        self.replaced = _orders(f"SELECT id FROM '{self.changes}' WHERE id % 2 = 0", 0)
        self._kept = [a - b for a, b in zip(self._checksum(self.old), self._checksum(self.replaced), strict=True)]

    def _checksum(self, query: str) -> list[int]:
        return [figure or 0 for figure in _sql(self.bench, f"{CHECKSUM} ({query})")[0]]

    def _scanned(self) -> list[int]:
        with self.nilas.start("scan", TABLE, "--output-format=arrow") as scan:
            db = duck.connect(1).register("scanned", pa.ipc.open_stream(scan.stdout))
            found = list(db.execute(f"{CHECKSUM} scanned").fetchall()[0])
            errors = scan.communicate()[1]
        if scan.returncode != 0:
            raise AssertionError(f"the scan failed: {errors.decode()}")
        return found

    def _fill(self, nilas: Nilas) -> None:
        source = nilas.directory / "orders.parquet"
        _sql(self.bench, f"COPY ({self.old}) TO '{source}'")
        nilas.run("ingest", TABLE, source, "--key=id", "--set=write.merge.mode=merge-on-read", timeout=3600)
        source.unlink()

    def checked(self, upsert: Callable[[], Run], changed: str) -> Callable[[], Run]:
        """Returns a contestant that starts from the old table, and must leave its other rows and `changed`."""
        want = [a + b for a, b in zip(self._kept, self._checksum(changed), strict=True)]

        def contestant() -> Run:
            self.restore()
            done = upsert()
            if (found := self._scanned()) != want:
                raise AssertionError(f"the table has the count and checksum {found}, want {want}")
            return done

        return contestant


def _pyiceberg(bench: Bench, nilas: Nilas, changes: Path) -> Run:
    setup = (
        "import pathlib, pyarrow.parquet as pq, pyiceberg.table.upsert_util; from interop.harness.nilas import Nilas;"
        f"table = Nilas(pathlib.Path({str(nilas.directory)!r})).table({TABLE!r})"
    )
    return bench.python(setup, f"table.upsert(pq.read_table({str(changes)!r}).cast(table.schema().as_arrow()))")


def _race(bench: Bench) -> None:
    c = Contest(bench, bench.scaled(1_000_000), bench.scaled(10_000))
    merge = (
        f"MERGE INTO {TABLE} t USING parquet.`{c.changes}` s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    with started(bench) as shared:
        upserts: dict[str, Callable[[], Run]] = {
            "Nilas": partial(c.nilas.run, "upsert", TABLE, c.changes),
            "PyIceberg": partial(_pyiceberg, bench, c.nilas, c.changes),
            "Spark": partial(timed, shared, c.nilas, merge),
        }
        upserts["Spark"]()
        ours, python, java = bench.race({name: c.checked(f, f"FROM '{c.changes}'") for name, f in upserts.items()})
    bench.compare(f"{bench.scaled(10_000):,} changes into {bench.scaled(1_000_000):,} rows", ours, python, at_least=4)
    bench.compare("the same", ours, java)


def _large(bench: Bench) -> None:
    rows, changes = bench.scaled(50_000_000), bench.scaled(1_000_000)
    c = Contest(bench, rows, changes)
    size = sum(Path(file).stat().st_size for file in c.nilas.data_files(TABLE))
    source, new = bench.work / "records.parquet", f"FROM '{c.changes}'"
    cases = {
        "deduplicate": (
            f"SELECT *, if(hash(id, 'op') % 10 = 0, 'd', 'u') AS op {new}",
            f"{new} WHERE hash(id, 'op') % 10 <> 0",
        ),
        "partial-update": (
            f"SELECT id, status, 'u' AS op {new}",
            f"SELECT c.id, customer, c.status, amount, placed, note FROM (SELECT id, status {new}) c"
            f" LEFT JOIN ({c.replaced}) o USING (id)",
        ),
    }

    def upsert(engine: str) -> Run:
        c.nilas.run("alter", TABLE, f"--set=nilas.merge-engine={engine}")
        return c.nilas.run("upsert", TABLE, source, "--op-column=op", f"--memory={BUDGET}MiB", "--json", timeout=3600)

    for engine, (records, changed) in cases.items():
        _sql(bench, f"COPY ({records}) TO '{source}'")
        done = bench.record(f"Nilas, {engine}", c.checked(partial(upsert, engine), changed)())
        read = done.json()["io"]["bytes_read"] - source.stat().st_size
        bench.peak(f"{changes:,} changes into {rows:,} rows, {engine}", done, at_most=BUDGET)
        bench.figure(f"{engine}: bytes read of the table's", 100 * read / size, "%")
    c.restore()


PARTS = {"race": _race, "large": _large}
