"""Compares tables value for value, whichever Arrow types their readers chose."""

import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any

import pyarrow as pa


def _convert(kind: pa.DataType, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Maps a type's leaves, and makes its fields nullable: some readers put nulls below a null parent."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _convert(field.type, leaf)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_convert(kind.key_type, leaf), _convert(kind.item_type, leaf))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_convert(kind.value_type, leaf))
    return leaf(kind)


def _storage(kind: pa.DataType) -> pa.DataType:
    """Returns the type whose Python values are exact: numbers for times, which may lie outside datetime's range."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return kind


def exact_values(column: pa.ChunkedArray) -> list[Any]:
    """Returns a column's values, with times as numbers and UUIDs as bytes."""
    return list(column.cast(_convert(column.type, _storage)).to_pylist())


def _rows(table: pa.Table, schema: pa.Schema) -> list[str]:
    """Spells rows out, so that NaN equals NaN and -0.0 differs from 0.0."""
    columns = []
    for field in schema:
        column = table[field.name]
        if pa.types.is_floating(field.type) and pa.types.is_floating(column.type):
            # Casting a double to a float would round a wrong value into a right one.
            columns.append(column.to_pylist())
        elif field.type == pa.uuid() and pa.types.is_string(column.type):
            columns.append([text and uuid.UUID(text).bytes for text in column.to_pylist()])
        else:
            columns.append(exact_values(column.cast(_convert(field.type, lambda leaf: leaf))))
    return [repr(row) for row in zip(*columns, strict=True)]


def assert_same_rows(got: pa.Table, want: pa.Table, who: str = "", *, ordered: bool = False) -> None:
    """Fails unless both have the same columns and rows. `got` is cast, without loss, to the types of `want`."""
    assert got.column_names == want.column_names, f"{who}: columns {got.column_names}, want {want.column_names}"
    got_rows, want_rows = _rows(got, want.schema), _rows(want, want.schema)
    if got_rows == want_rows:
        return
    have, need = Counter(got_rows), Counter(want_rows)
    missing, extra = sorted((need - have).elements()), sorted((have - need).elements())
    if missing or extra:
        raise AssertionError(
            f"{who}: {len(got_rows)} rows, want {len(want_rows)}, of {want.column_names}\n"
            f"{len(missing)} missing, such as {missing[:3]}\n{len(extra)} extra, such as {extra[:3]}"
        )
    if ordered:
        at = next(i for i, (a, b) in enumerate(zip(got_rows, want_rows, strict=True)) if a != b)
        raise AssertionError(f"{who}: row {at} is {got_rows[at]}, want {want_rows[at]}")
