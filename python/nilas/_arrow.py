"""Writes rows to the command as an Arrow IPC stream, a few megabytes at a time."""

import sys
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from nilas._types import ArrowStream

_BATCH_BYTES = 4 << 20


def write(rows: ArrowStream, pipe: IO[bytes]) -> None:
    reader = _reader(rows)
    schema = pa.schema([_without_views(column) for column in reader.schema])
    sink = _Unfinished(pipe)
    writer = pa.ipc.new_stream(sink, schema)
    for batch in reader:
        for start, stop in _slices(batch.num_rows, batch.nbytes):
            part = batch[start:stop]
            writer.write_batch(part if schema == reader.schema else part.cast(schema))
            sink.begin_next_message()
    # This is not in a `with` block, which would mark the stream as complete after an exception too.
    writer.close()


class _Unfinished:
    """Keeps the stream inside a message until its end, so that the death of this process cannot look like that end."""

    closed = False

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._ahead = pipe, 0

    def begin_next_message(self) -> None:
        self._pipe.write(b"\xff")  # Every message starts with this byte, and so does the mark of the end.
        self._pipe.flush()
        self._ahead = 1

    def write(self, data: Any) -> None:
        self._pipe.write(memoryview(data)[self._ahead :])
        self._ahead = 0


def _slices(rows: int, size: int) -> Iterator[tuple[int, int]]:
    step = max(1, rows * _BATCH_BYTES // max(1, size))
    return ((start, start + step) for start in range(0, rows, step))


def _reader(rows: Any) -> pa.RecordBatchReader:
    """The stream of a pandas frame would convert it whole, and store the row numbers that a filter has left."""
    pandas = sys.modules.get("pandas")
    if isinstance(rows, pa.RecordBatchReader):
        return rows
    if not pandas or not isinstance(rows, pandas.DataFrame):
        return pa.RecordBatchReader.from_stream(rows)
    # An index that repeats a column, as after set_index(drop=False), adds nothing.
    named = [name for name in rows.index.names if name is not None]
    new = [
        name
        for name in named
        if name not in rows or not rows.index.get_level_values(name).equals(pandas.Index(rows[name]))
    ]
    frame = rows.reset_index(new or None, drop=not new).rename(columns=str)
    schema = pa.Schema.from_pandas(frame, preserve_index=False)
    parts = (frame.iloc[start:stop] for start, stop in _slices(len(frame), int(frame.memory_usage().sum())))
    tables = (pa.Table.from_pandas(part, schema, preserve_index=False) for part in parts)
    return pa.RecordBatchReader.from_batches(schema, (batch for table in tables for batch in table.to_batches()))


def _without_views(column: pa.Field) -> pa.Field:
    """Each slice of a view array, as Polars has them, would be written with the bytes of the whole array."""
    kind = column.type
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_binary_view(kind):
        kind = pa.large_binary()
    elif pa.types.is_struct(kind):
        kind = pa.struct([_without_views(inner) for inner in kind])
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_without_views(kind.value_field))
    return column.with_type(kind)
