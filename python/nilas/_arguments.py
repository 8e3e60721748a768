"""Spells the arguments of a function as a command line and its environment."""

import json
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import Any, TypeGuard

from nilas import _errors
from nilas._types import ArrowStream, IcebergTable, Table, Value


@dataclass
class Named:
    """An argument that can only be a table, where others may be any source."""

    table: Table


@dataclass
class Invocation:
    """A command line. Settings may hold secrets, which other users could read there, so they go in `variables`."""

    flags: list[str]
    arguments: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # The rows for stdin, and the PyIceberg table that chose the catalog.
    rows: ArrowStream | None = None
    table: IcebergTable | None = None

    def line(self) -> list[str]:
        return [*self.flags, "--", *self.arguments]

    def add_arguments(self, values: Sequence[object]) -> None:
        for value in values:
            if isinstance(value, Mapping) and self.flags[0] == "update":
                self.arguments += [f"{_quote(column)}={_literal(to)}" for column, to in value.items()]
            elif isinstance(value, Named):
                self.arguments.append(self._name(value.table))
            elif isinstance(value, list | tuple):
                self.add_arguments(value)
            elif value is not None:
                self.arguments.append(self._source(value))

    def add_flag(self, name: str, value: object) -> None:
        if value is None or value is False:
            return
        if name == "config":
            assert isinstance(value, Mapping)
            settings = {key: _text(setting) for key, setting in value.items() if setting is not None}
            self.variables["NILAS_CONFIG"] = json.dumps(settings)
        elif name in ("warehouse", "catalog") and self.table:
            raise _errors.usage(f"a PyIceberg table stands for its catalog: leave out {name}, or give the table's name")
        else:
            texts = [self._source(value)] if name in ("from", "like") else _texts(value)
            self.flags += [f"--{name}={text}" for text in texts]

    def _source(self, value: object) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, os.PathLike):
            return os.path.join(".", value)  # Without the dot, it could be the name of a table.
        if isinstance(value, ArrowStream):
            if self.rows is not None:
                raise _errors.usage("a call takes only one Arrow stream: join them, or call it for each")
            self.rows = value
            return "-"
        if _is_table(value):
            return "table:" + self._name(value) if self._in_catalog(value) else value.metadata_location
        raise TypeError(
            f"expected a name, a path, a PyIceberg table or an Arrow stream, not {type(value).__name__}: "
            "pass rows as a data frame or a pyarrow table, and a LazyFrame as its collect_batches()"
        )

    def _name(self, table: Table) -> str:
        if isinstance(table, str):
            return table
        if not _is_table(table):
            raise TypeError(f"expected a table's name or a PyIceberg table, not {type(table).__name__}")
        if not self._in_catalog(table):
            raise _errors.usage("a table that is changed needs a catalog, and all such tables of a call the same one")
        return ".".join(table.name())

    def _in_catalog(self, table: IcebergTable) -> bool:
        """Reports whether a table is in the catalog of the call. The first argument chooses that catalog."""
        kinds = [base.__name__.removesuffix("Catalog").lower() for base in type(table.catalog).__mro__]
        if not self.arguments and not self.table and kinds[0] != "noop":
            kind = next((kind for kind in kinds if kind in ("rest", "sql", "glue")), kinds[0])
            self.table = table
            self.flags.append(f"--catalog={table.catalog.name}")
            for key, value in _flatten({**table.catalog.properties, "type": kind}):
                self.variables[f"PYICEBERG_CATALOG__{table.catalog.name}__{key}".upper()] = value
        return self.table is not None and table.catalog is self.table.catalog


def _is_table(value: object) -> TypeGuard[IcebergTable]:
    return hasattr(value, "metadata_location") and hasattr(value, "catalog")


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}__")
        elif value is not None:
            yield prefix + key.replace(".", "__").replace("-", "_"), _text(value)


def _texts(value: object) -> list[str]:
    """Returns a text for each time that a flag is given."""
    if isinstance(value, Mapping):
        return [f"{key}={_text(item)}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_text(item) for item in value]
    return [_text(value)]


def _text(value: object) -> str:
    if value is None:
        raise TypeError("None cannot be a value in a list or dictionary: leave that entry out")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, date | time):
        return value.isoformat()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _literal(value: Value) -> str:
    """Spells a value as in a filter, where any value may stand in quotes."""
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and (value is pandas.NaT or value is pandas.NA)):
        return "null"
    if not isinstance(value, Value | numbers.Number):
        raise TypeError(f"update cannot set a column to a value of {type(value)}")
    return f"X'{value.hex()}'" if isinstance(value, bytes) else "'" + _text(value).replace("'", "''") + "'"


def _quote(column: str) -> str:
    """Dots stay what they are in a command: the way to a field of a struct."""
    return column if all(part.isidentifier() for part in column.split(".")) else '"' + column.replace('"', '""') + '"'


def columns(names: str | Sequence[str] | None) -> str | None:
    """Joins column names for a flag. A single text is passed on as it is."""
    return fields(names if names is None or isinstance(names, str) else [_quote(name) for name in names])


def fields(parts: str | Sequence[str] | None) -> str | None:
    """Joins parts such as 'day(ts)' or 'ts desc' for a flag."""
    return parts if parts is None or isinstance(parts, str) else ", ".join(parts)
