"""Checks that contestants wrote the right rows."""

import pyarrow.compute as pc
import pyarrow.parquet as pq

from interop.harness import duck, telemetry


def digest(files: list[str], columns: list[str]) -> tuple[int, ...]:
    """Returns a row count and a checksum that ignores the order of rows."""
    query = f"SELECT count(*), sum(hash({', '.join(columns)})) FROM read_parquet(?)"
    return duck.connect().execute(query, [files]).fetchall()[0]


def check_sorted(file: str, sort_by: str = telemetry.SORT_BY) -> None:
    """Compares each row's key, which must hold no null, with the next one's."""
    in_order = True
    for key in reversed(pq.read_table(file, columns=sort_by.split(", ")).columns):
        this, following = key[:-1], key[1:]
        in_order = pc.or_(pc.less(this, following), pc.and_(pc.equal(this, following), in_order))
    if not pc.all(in_order, skip_nulls=False, min_count=0).as_py():
        raise AssertionError(f"{file} is not sorted by {sort_by}")
