"""The data source `nilas`: the driver plans splits, and each is one input partition."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from nilas_spark import _binary, _ship, _types
from nilas_spark._binary import Binary, NilasError
from nilas_spark._settings import BAD_USAGE, Settings, flags

_SETTINGS = {"warehouse", "catalog", "memory", "threads", "spill-dir"}
_PACKING = {"split-size", "open-file-cost"}
_SELECTION = {"select", "where", "snapshot", "as-of", "ref", "branch"}
_INPUT = {"input-format", "delimiter", "quote", "no-header", "skip-rows", "keep-empty-rows", "null", "encoding"}
_INPUT |= {"decimal-separator", "date-format", "timezone", "escape", "totals", "truncate-nanos", "rename", "ignore"}
_INPUT |= {"by-value", "unsafe-plain-files"}


def register(spark: SparkSession, *, ship_binary: bool = False) -> None:
    """Makes `spark.read.format("nilas")` available in a session.

    `ship_binary` sends the driver's binary to the executors, which otherwise need their own.
    """
    driver = _binary.on_driver()
    shipped = _ship.ship(spark, driver.path if ship_binary else None)

    class NilasSource(DataSource):
        def __init__(self, options: dict[str, str]) -> None:
            super().__init__(options)
            self.scan = Scan.parse(options, driver)
            self.columns = self.scan.columns()

        @classmethod
        def name(cls) -> str:
            return "nilas"

        def schema(self) -> StructType:
            return _types.spark_schema(self.columns)

        def reader(self, schema: StructType) -> DataSourceReader:
            if schema.simpleString() != self.schema().simpleString():
                raise NilasError("nilas takes no schema: choose columns with the option select", BAD_USAGE)
            return Reader(self.scan, self.columns, shipped)

    spark.dataSource.register(NilasSource)


class Split(InputPartition):
    """One split, whose `value` is its JSON."""

    def __init__(self, split: Mapping[str, Any]) -> None:
        super().__init__(json.dumps(split, separators=(",", ":")).encode())
        self.total_size: int = split["total_size"]
        self.file_count: int = split["file_count"]

    def __repr__(self) -> str:
        return f"Split(total_size={self.total_size}, file_count={self.file_count})"


@dataclass(frozen=True)
class Scan:
    """What the driver asks of the command."""

    driver: Binary
    source: str
    settings: Settings
    selection: Mapping[str, str]
    packing: Mapping[str, str]

    @classmethod
    def parse(cls, options: Mapping[str, str], driver: Binary) -> "Scan":
        given = dict(options)
        source = given.pop("path", None)
        if not source:
            raise NilasError("nilas reads one table, directory, file or glob: pass it to load()", BAD_USAGE)
        config = {name.removeprefix("config."): given.pop(name) for name in list(given) if name.startswith("config.")}
        if "config" in given:
            key, equals, value = given.pop("config").partition("=")
            if not equals:
                raise NilasError("the option config takes key=value", BAD_USAGE)
            config[key] = value
        known = _SETTINGS | _PACKING | _SELECTION | _INPUT
        if unknown := sorted(given.keys() - known):
            choice = ", ".join([*sorted(known), "config.KEY"])
            raise NilasError(f"nilas has no option {unknown[0]}; choose from {choice}", BAD_USAGE)

        def among(names: set[str]) -> dict[str, str]:
            return {name: value for name, value in given.items() if name in names}

        settings = Settings(config=config, **{k.replace("-", "_"): v for k, v in among(_SETTINGS).items()})
        return cls(driver, source, settings, among(_SELECTION | _INPUT), among(_PACKING))

    def columns(self, split: Split | None = None) -> pa.Schema:
        """Returns the columns of the source, or of one of its splits."""
        args = ["scan", *self.settings.for_driver(), "--limit=0", "--output-format=arrow"]
        if split:
            return pa.ipc.open_stream(self.driver.run([*args, "--split=-"], split.value)).schema
        return pa.ipc.open_stream(self.driver.run([*args, *flags(self.selection), "--", self.source])).schema

    def splits(self) -> list[Split]:
        args = [*self.settings.for_driver(), *flags(self.selection), *flags(self.packing)]
        plan = json.loads(self.driver.run(["splits", "--json", *args, "--", self.source]))
        return [Split(split) for split in plan["splits"]]


class Reader(DataSourceReader):
    """Reads the splits of one `load()`.

    It takes no filters from Spark. Spark 4.1 keeps one read plan for each `load()`, so a filter that one query had
    pushed would also drop rows from the next query on the same DataFrame.
    """

    def __init__(self, scan: Scan, columns: pa.Schema, shipped: str | None) -> None:
        self.scan, self.columns, self.shipped = scan, columns, shipped

    def partitions(self) -> list[Split]:
        splits = self.scan.splits()
        if not self.fit(splits):
            raise NilasError(f"the columns of {self.scan.source} have changed since load(): load it again")
        return splits

    def fit(self, splits: list[Split]) -> bool:
        """Reports whether splits have the columns that Spark was told of."""
        planned = {field.name: field for field in self.scan.columns(splits[0])} if splits else None
        return planned is None or all(
            field.name in planned and field.equals(planned[field.name]) for field in self.columns
        )

    def read(self, partition: InputPartition | None) -> Iterator[pa.RecordBatch]:
        # Without splits, Spark makes up a partition.
        if partition is None:
            return
        args = ["scan", "--split=-", "--output-format=arrow", *self.scan.settings.for_executor(partition.value)]
        names, damage = self.columns.names, None
        with _binary.on_executor(self.shipped).stream(args, partition.value) as output:
            try:
                for batch in pa.ipc.open_stream(output):
                    yield pa.RecordBatch.from_arrays([_types.convert(batch[name]) for name in names], names)
            except (OSError, pa.ArrowInvalid) as error:
                # A stream that breaks off is explained by the command's own error, if it has one.
                damage = error
        if damage:
            raise damage
