"""The types of the functions' arguments and results."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any, Protocol, TypeAlias, runtime_checkable
from uuid import UUID

__all__ = ["ArrowStream", "IcebergTable", "Lines", "OnReport", "Path", "Report", "Source", "Stored", "Table", "Value"]


@runtime_checkable
class ArrowStream(Protocol):
    """Rows in memory or on their way: a frame of pandas or Polars, a DuckDB relation, a pyarrow table or reader."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class IcebergTable(Protocol):
    """A table of PyIceberg. It stands for its catalog and its name."""

    catalog: Any
    metadata_location: str

    def name(self) -> tuple[str, ...]: ...

    def refresh(self) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = str | IcebergTable
# A table, file, directory, glob or URL.
Stored: TypeAlias = Path | IcebergTable
Source: TypeAlias = Stored | ArrowStream
# What `update` can set a column to.
Value: TypeAlias = str | bytes | bool | int | float | Decimal | date | time | UUID | None
# Tasks or their results: a file of JSON Lines, or the objects.
Lines: TypeAlias = Path | Iterable[Mapping[str, Any]]
Report: TypeAlias = dict[str, Any]
OnReport: TypeAlias = Callable[[Report], object]
