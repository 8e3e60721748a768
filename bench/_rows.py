"""Checks that contestants wrote the right rows."""

import pyarrow.parquet as pq

from interop.harness import duck, telemetry


def digest(files: list[str], columns: list[str]) -> tuple[int, ...]:
    """Returns a row count and a checksum that ignores the order of rows."""
    query = f"SELECT count(*), sum(hash({', '.join(columns)})) FROM read_parquet(?)"
    return duck.connect().execute(query, [files]).fetchall()[0]


def check_sorted(file: str, sort_by: str = telemetry.SORT_BY) -> None:
    keys = pq.read_table(file, columns=sort_by.split(", "))
    if not keys.equals(keys.sort_by([(name, "ascending") for name in keys.column_names])):
        raise AssertionError(f"{file} is not sorted by {sort_by}")
