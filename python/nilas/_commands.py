"""A function for each command. `make docs` generates this file from the commands: do not edit it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

from nilas import _call
from nilas._arguments import Named, columns, fields
from nilas._types import Lines, OnReport, Path, Report, Source, Stored, Table, Value

if TYPE_CHECKING:
    from pyarrow import RecordBatchReader

__all__ = [
    "add_files",
    "alter",
    "backfill",
    "branch",
    "changes",
    "compact",
    "create",
    "delete",
    "demo",
    "drop",
    "erase",
    "expire",
    "export",
    "ingest",
    "inspect",
    "maintain",
    "orphans",
    "publish",
    "register",
    "relocate",
    "rename",
    "replicate",
    "rewrite_manifests",
    "rollback",
    "scan",
    "splits",
    "tables",
    "tag",
    "task_commit",
    "task_run",
    "update",
    "upsert",
    "verify",
    "version",
]


def demo(
    *,
    rows: int | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Generate request logs, ingest them into demo.telemetry as many small commits, compact them, and show what a
    query costs before and after. A second run replaces the table of the first.

    rows: how many rows to generate (default 1000000)
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "rows": rows,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("demo", [], flags)


def add_files(
    table: Table,
    *sources: Source | list[Any],
    branch: str | None = None,
    dry_run: bool = False,
    ignore: Sequence[str] | None = None,
    unsafe_plain_files: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Adopt Parquet files into a table without copying them, in one commit.

    Only footers are read. Each file must fit the table's columns and lie in one partition, as shown by its
    statistics or by its k=v directories. The files must then stay where they are, unchanged.

    branch: commit to this branch instead of main, and create it if it is missing
    dry_run: show what would change, and change nothing
    ignore: keys of k=v directories to leave out
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "dry-run": dry_run,
        "ignore": columns(ignore),
        "unsafe-plain-files": unsafe_plain_files,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("add-files", [Named(table), *sources], flags)


def backfill(
    table: Table,
    *,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    commit_every: str | timedelta | None = None,
    commit_rows: int | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    exec: str | None = None,
    exec_batch_rows: int | None = None,
    exec_format: str | None = None,
    exec_timeout: str | timedelta | None = None,
    exec_workers: int | None = None,
    from_: Source | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    on: Sequence[str] | None = None,
    quote: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    resume: bool = False,
    schema: Sequence[str] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Add or replace columns, with values from a source or from a program. Only files in which a value changes are
    replaced, and their other columns are copied as they are.

    A source is matched to the table on --on; a row without a match keeps its values. A program reads batches of
    the --select columns on stdin and answers each on stdout, with the columns to fill for the same rows.

    The work is committed in steps, and --resume continues a run that died.

    branch: commit to this branch instead of main, and create it if it is missing
    by_value: number columns that take any spelling of a number, such as 007 for 7
    commit_every: commit the finished files this often (default 1m)
    commit_rows: commit them also when so many rows have changed
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    exec: compute the values with this shell command
    exec_batch_rows: most rows in a batch (default 1024)
    exec_format: what the program reads and writes: arrow or jsonl (default arrow)
    exec_timeout: how long to wait for one answer (default 10m)
    exec_workers: copies of the program to run at once (default 1)
    from_: take the values from this file, directory or table
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    on: the columns to match --from on, or _row_id
    quote: CHAR around CSV fields (default ")
    rename: give an input column another name; #3 is the third column; repeatable
    resume: continue the unfinished run with the same --where, --select and --on
    schema: types of new columns, such as 'emb vector(768)' (default inferred)
    select: the columns that --exec is given
    skip_rows: lines above the CSV header (default detected)
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    where: fill only the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "by-value": columns(by_value),
        "commit-every": commit_every,
        "commit-rows": commit_rows,
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "exec": exec,
        "exec-batch-rows": exec_batch_rows,
        "exec-format": exec_format,
        "exec-timeout": exec_timeout,
        "exec-workers": exec_workers,
        "from": from_,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "no-header": no_header,
        "null": null,
        "on": columns(on),
        "quote": quote,
        "rename": rename,
        "resume": resume,
        "schema": fields(schema),
        "select": columns(select),
        "skip-rows": skip_rows,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("backfill", [Named(table)], flags)


def create(
    table: Table,
    *,
    by_value: Sequence[str] | None = None,
    cluster_by: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    format_version: int | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    key: Sequence[str] | None = None,
    like: Source | None = None,
    max_rows_per_file: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    partition_by: Sequence[str] | None = None,
    quote: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    schema: Sequence[str] | None = None,
    set: Mapping[str, str | int] | None = None,
    skip_rows: int | None = None,
    sort_by: Sequence[str] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Create an empty table from --schema, from the columns of a source (--like), or from both.

    If the table exists and agrees with the flags there is nothing to do, so a script can run this every time.

    by_value: number columns that take any spelling of a number, such as 007 for 7
    cluster_by: COLUMNS that compaction clusters rows by, instead of a sort order: 'customer, product'
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    format_version: Iceberg format version: 2 (default) or 3
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    key: COLUMNS that identify a row; they become required and the default sort order
    like: take the columns of a file, directory or table
    max_rows_per_file: most rows in a data file, from ingest and from compaction
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    partition_by: FIELDS to partition by: 'day(ts), bucket(16, id), region'
    quote: CHAR around CSV fields (default ")
    rename: give an input column another name; #3 is the third column; repeatable
    schema: all or some columns: 'id long not null, price decimal(10,2), tags list<string>'
    set: a table property; repeatable
    skip_rows: lines above the CSV header (default detected)
    sort_by: FIELDS to sort files by: 'service, ts desc nulls last'
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "by-value": columns(by_value),
        "cluster-by": columns(cluster_by),
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "format-version": format_version,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "key": columns(key),
        "like": like,
        "max-rows-per-file": max_rows_per_file,
        "no-header": no_header,
        "null": null,
        "partition-by": fields(partition_by),
        "quote": quote,
        "rename": rename,
        "schema": fields(schema),
        "set": set,
        "skip-rows": skip_rows,
        "sort-by": fields(sort_by),
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("create", [Named(table)], flags)


def delete(
    table: Table,
    *,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    file: Sequence[str] | None = None,
    from_: Source | None = None,
    ignore: Sequence[str] | None = None,
    ignore_missing: bool = False,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    metadata_only: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    on: Sequence[str] | None = None,
    partition: Sequence[str] | None = None,
    quote: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    skip_rows: int | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Delete rows, partitions or files from a table, in one commit.

    A file that holds only such rows is dropped without being rewritten. From any other, the rows that stay are
    copied to a new file; or, if the table's write.delete.mode is merge-on-read, the rows that go are listed in a
    delete file. Earlier snapshots keep the rows, so rollback undoes a delete.

    branch: commit to this branch instead of main, and create it if it is missing
    by_value: number columns that take any spelling of a number, such as 007 for 7
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    file: delete the data file at PATH; repeatable
    from_: delete the rows whose key is in this file, directory or table
    ignore: input columns to leave out
    ignore_missing: skip a --file that is not in the table
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    metadata_only: fail unless only whole files go
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    on: the columns to match --from on
    partition: delete the partition K=V[,K=V]; repeatable
    quote: CHAR around CSV fields (default ")
    rename: give an input column another name; #3 is the third column; repeatable
    skip_rows: lines above the CSV header (default detected)
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    where: delete the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "by-value": columns(by_value),
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "file": file,
        "from": from_,
        "ignore": columns(ignore),
        "ignore-missing": ignore_missing,
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "metadata-only": metadata_only,
        "no-header": no_header,
        "null": null,
        "on": columns(on),
        "partition": partition,
        "quote": quote,
        "rename": rename,
        "skip-rows": skip_rows,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("delete", [Named(table)], flags)


def erase(
    table: Table,
    *,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    from_: Source | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    on: Sequence[str] | None = None,
    quote: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    skip_rows: int | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    unsafe_recent: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Remove rows from a table, its history and its storage, for good: from data, delete and statistics files,
    bounds, partition values, old snapshots, old metadata and orphans.

    The snapshots that hold the rows expire, with all before them; --dry-run lists them. A tag or branch that
    holds the rows is refused. Other writers can go on, and after a crash the same command finishes the job. It
    ends by checking storage, and prints a receipt that has none of the erased values.

    by_value: number columns that take any spelling of a number, such as 007 for 7
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    from_: erase the rows whose key is in this file, directory or table
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    on: the columns to match --from on
    quote: CHAR around CSV fields (default ")
    rename: give an input column another name; #3 is the third column; repeatable
    skip_rows: lines above the CSV header (default detected)
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    unsafe_recent: also delete orphans with such rows that are younger than 24h; no writer may be running
    where: erase the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "by-value": columns(by_value),
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "from": from_,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "no-header": no_header,
        "null": null,
        "on": columns(on),
        "quote": quote,
        "rename": rename,
        "skip-rows": skip_rows,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "unsafe-recent": unsafe_recent,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("erase", [Named(table)], flags)


def ingest(
    table: Table,
    *sources: Source | list[Any],
    allow_empty: bool = False,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    cluster_by: Sequence[str] | None = None,
    commit_every: str | timedelta | None = None,
    commit_rows: int | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    evolve_schema: bool = False,
    format_version: int | None = None,
    idempotency_key: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    key: Sequence[str] | None = None,
    max_rejects: int | None = None,
    max_rows_per_file: int | None = None,
    new_stream: bool = False,
    no_create: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    offset_by: Sequence[str] | None = None,
    offset_column: str | None = None,
    overwrite: bool = False,
    overwrite_partitions: bool = False,
    partition_by: Sequence[str] | None = None,
    quote: str | None = None,
    rejects: Path | None = None,
    rename: Mapping[str, str | int] | None = None,
    rest: str | None = None,
    schema: Sequence[str] | None = None,
    set: Mapping[str, str | int] | None = None,
    skip_rows: int | None = None,
    sort_by: Sequence[str] | None = None,
    start: str | datetime | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    unsafe_trust_offsets: bool = False,
    until_end: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
    on_report: OnReport | None = None,
) -> Report:
    r"""Load CSV, JSON, Parquet or Arrow into a table, in one commit. A SOURCE is a file, directory, glob, s3://,
    gs:// or abfss:// URL, - for stdin, or another table.

    A missing table is created with the inferred columns. On an existing table the flags that define a table must
    agree with it. If anything fails, the table stays as it was.

    With --commit-every or --commit-rows it keeps reading, and commits as rows arrive. With --offset-column, a
    stream that is replayed from an earlier offset adds each row once.

    The SOURCE kafka://HOST:PORT/TOPIC is such a stream, and needs neither flag: the table stores the topic's
    offsets with each commit. A * in TOPIC matches several, and --config kafka.KEY=VALUE sets TLS and SASL.

    allow_empty: let --overwrite go ahead with an input that has no rows
    branch: commit to this branch instead of main, and create it if it is missing
    by_value: number columns that take any spelling of a number, such as 007 for 7
    cluster_by: COLUMNS that compaction clusters rows by, instead of a sort order: 'customer, product'
    commit_every: keep reading, and commit this long after a record arrives
    commit_rows: keep reading, and commit after this many records
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    evolve_schema: add the input's unknown columns to the table
    format_version: Iceberg format version: 2 (default) or 3
    idempotency_key: commit nothing if the table has a commit with this key
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    key: COLUMNS that identify a row; they become required and the default sort order
    max_rejects: fail after all if more rows than this are bad (default 1000)
    max_rows_per_file: most rows in a data file, from ingest and from compaction
    new_stream: start from nothing although the table has the offsets of another stream
    no_create: fail if the table is missing
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    offset_by: keep an offset for each value of these columns, such as Kafka's partition
    offset_column: store this column's highest value with each commit, and skip the rows up to it
    overwrite: replace the table's rows, or with --where those that match
    overwrite_partitions: replace the partitions for which the input has rows
    partition_by: FIELDS to partition by: 'day(ts), bucket(16, id), region'
    quote: CHAR around CSV fields (default ")
    rejects: set bad rows aside here, as JSON Lines with their reason, and load the rest
    rename: give an input column another name; #3 is the third column; repeatable
    rest: keep unknown fields and values that do not fit in this column, as JSON, and load the row
    schema: all or some columns: 'id long not null, price decimal(10,2), tags list<string>'
    set: a table property; repeatable
    skip_rows: lines above the CSV header (default detected)
    sort_by: FIELDS to sort files by: 'service, ts desc nulls last'
    start: where a Kafka partition without a stored offset begins: earliest (the default), latest, or a time
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    unsafe_trust_offsets: skip by the stored offsets even if the input does not look like their stream, and go on
        after missing records
    until_end: stop at the offsets that Kafka's partitions have now
    where: the rows that --overwrite replaces; input outside it is an error
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    on_report: is called with each report as it is printed, on another thread
    """
    flags: dict[str, object] = {
        "allow-empty": allow_empty,
        "branch": branch,
        "by-value": columns(by_value),
        "cluster-by": columns(cluster_by),
        "commit-every": commit_every,
        "commit-rows": commit_rows,
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "evolve-schema": evolve_schema,
        "format-version": format_version,
        "idempotency-key": idempotency_key,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "key": columns(key),
        "max-rejects": max_rejects,
        "max-rows-per-file": max_rows_per_file,
        "new-stream": new_stream,
        "no-create": no_create,
        "no-header": no_header,
        "null": null,
        "offset-by": columns(offset_by),
        "offset-column": offset_column,
        "overwrite": overwrite,
        "overwrite-partitions": overwrite_partitions,
        "partition-by": fields(partition_by),
        "quote": quote,
        "rejects": rejects,
        "rename": rename,
        "rest": rest,
        "schema": fields(schema),
        "set": set,
        "skip-rows": skip_rows,
        "sort-by": fields(sort_by),
        "start": start,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "unsafe-trust-offsets": unsafe_trust_offsets,
        "until-end": until_end,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("ingest", [Named(table), *sources], flags, on_report=on_report)


def replicate(
    namespace: str,
    *sources: Source | list[Any],
    commit_every: str | timedelta | None = None,
    commit_rows: int | None = None,
    debezium_encoding: Mapping[str, str | int] | None = None,
    dry_run: bool = False,
    format_version: int | None = None,
    ignore: Sequence[str] | None = None,
    listen: str | None = None,
    log_format: str | None = None,
    max_rejects: int | None = None,
    new_stream: bool = False,
    no_maintain: bool = False,
    offset_by: Sequence[str] | None = None,
    offset_column: str | None = None,
    rejects: Path | None = None,
    rename: Mapping[str, str | int] | None = None,
    schema: Sequence[str] | None = None,
    set: Mapping[str, str | int] | None = None,
    start: str | datetime | None = None,
    table_name: str | None = None,
    truncate_nanos: bool = False,
    unsafe_trust_offsets: bool = False,
    until_end: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
    on_report: OnReport | None = None,
) -> list[Report]:
    r"""Apply Debezium's change events of many tables. SOURCE is kafka://HOST:PORT/TOPIC, in which * matches several
    topics, or else files or - for stdin, with a message a line as kcat -J prints it.

    Each source table becomes a table in NAMESPACE when its first event comes. That has the event's key and
    follows its schema. A source table without a key becomes a log with a row for each change. Each table stores
    its offsets with its rows, so the command can be killed and started again. It commits every minute, and
    maintains the tables.

    commit_every: commit this long after an event arrives (default 1m)
    commit_rows: commit after this many events of all tables, if that is sooner
    debezium_encoding: how events without a schema write a column: COLUMN=ms, us or ns for a time, base64:SCALE or
        text for a decimal; repeatable
    dry_run: show what would change, and change nothing
    format_version: Iceberg format version: 2 (default) or 3
    ignore: input columns to leave out
    listen: serve /metrics, /healthz and a health page; on loopback unless ADDR names a host
    log_format: log to stderr as text or json (default text with --listen, else no log)
    max_rejects: fail after all if more rows than this are bad (default 1000)
    new_stream: start from nothing although the table has the offsets of another stream
    no_maintain: leave compaction and expiry to another process
    offset_by: keep an offset for each value of these columns, such as Kafka's partition
    offset_column: the field that numbers the events of a file or a pipe (default offset, by topic and partition)
    rejects: set bad rows aside here, as JSON Lines with their reason, and load the rest
    rename: give an input column another name; #3 is the third column; repeatable
    schema: columns for every table that are filled from the event: '__source_lsn long'
    set: a table property; repeatable
    start: where a Kafka partition without a stored offset begins: earliest (the default), latest, or a time
    table_name: spell each table's name with {table}, {schema}, {db} and {connector} (default {table})
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_trust_offsets: skip by the stored offsets even if the input does not look like their stream, and go on
        after missing records
    until_end: stop at the offsets that Kafka's partitions have now
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    on_report: is called with each report as it is printed, on another thread
    """
    flags: dict[str, object] = {
        "commit-every": commit_every,
        "commit-rows": commit_rows,
        "debezium-encoding": debezium_encoding,
        "dry-run": dry_run,
        "format-version": format_version,
        "ignore": columns(ignore),
        "listen": listen,
        "log-format": log_format,
        "max-rejects": max_rejects,
        "new-stream": new_stream,
        "no-maintain": no_maintain,
        "offset-by": columns(offset_by),
        "offset-column": offset_column,
        "rejects": rejects,
        "rename": rename,
        "schema": fields(schema),
        "set": set,
        "start": start,
        "table-name": table_name,
        "truncate-nanos": truncate_nanos,
        "unsafe-trust-offsets": unsafe_trust_offsets,
        "until-end": until_end,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.reports("replicate", [namespace, *sources], flags, on_report=on_report)


def update(
    table: Table,
    *values: str | Mapping[str, Value],
    branch: str | None = None,
    dry_run: bool = False,
    timezone: str | None = None,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Set columns in the rows that match, in one commit.

    A value is null, or a literal as a filter spells it, so text needs single quotes that the shell leaves in
    place. The new values are spliced into a copy of each file that has such a row. If the table's
    write.update.mode is merge-on-read, only the changed rows and a delete file are written wherever that is less.

    branch: commit to this branch instead of main, and create it if it is missing
    dry_run: show what would change, and change nothing
    timezone: zone of the times in the values and in --where (default UTC)
    where: update the rows that match; true for all
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "dry-run": dry_run,
        "timezone": timezone,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("update", [Named(table), *values], flags)


def upsert(
    table: Table,
    *sources: Source | list[Any],
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    cluster_by: Sequence[str] | None = None,
    commit_every: str | timedelta | None = None,
    commit_rows: int | None = None,
    date_format: str | None = None,
    debezium_encoding: Mapping[str, str | int] | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    evolve_schema: bool = False,
    format_version: int | None = None,
    idempotency_key: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    key: Sequence[str] | None = None,
    max_rejects: int | None = None,
    max_rows_per_file: int | None = None,
    new_stream: bool = False,
    no_create: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    offset_by: Sequence[str] | None = None,
    offset_column: str | None = None,
    op_column: str | None = None,
    partition_by: Sequence[str] | None = None,
    quote: str | None = None,
    rejects: Path | None = None,
    rename: Mapping[str, str | int] | None = None,
    rest: str | None = None,
    schema: Sequence[str] | None = None,
    set: Mapping[str, str | int] | None = None,
    skip_rows: int | None = None,
    sort_by: Sequence[str] | None = None,
    start: str | datetime | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    unsafe_trust_offsets: bool = False,
    until_end: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
    on_report: OnReport | None = None,
) -> Report:
    r"""Change the rows of a keyed table by key, in one commit. A SOURCE is anything that ingest reads. A missing
    table is created, and needs --key.

    By default the last record of a key replaces its row. The table properties nilas.merge-engine,
    nilas.sequence-field and nilas.aggregate.COLUMN choose other ways to fold them.

    branch: commit to this branch instead of main, and create it if it is missing
    by_value: number columns that take any spelling of a number, such as 007 for 7
    cluster_by: COLUMNS that compaction clusters rows by, instead of a sort order: 'customer, product'
    commit_every: keep reading, and commit this long after a record arrives
    commit_rows: keep reading, and commit after this many records
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    debezium_encoding: how events without a schema write a column: COLUMN=ms, us or ns for a time, base64:SCALE or
        text for a decimal; repeatable
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    evolve_schema: add the input's unknown columns to the table
    format_version: Iceberg format version: 2 (default) or 3
    idempotency_key: commit nothing if the table has a commit with this key
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    key: COLUMNS that identify a row; they become required and the default sort order
    max_rejects: fail after all if more rows than this are bad (default 1000)
    max_rows_per_file: most rows in a data file, from ingest and from compaction
    new_stream: start from nothing although the table has the offsets of another stream
    no_create: fail if the table is missing
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    offset_by: keep an offset for each value of these columns, such as Kafka's partition
    offset_column: store this column's highest value with each commit, and skip the rows up to it
    op_column: the input's column that says whether a record writes its row (c r u i +I +U insert update) or
        removes it (d -D -U delete)
    partition_by: FIELDS to partition by: 'day(ts), bucket(16, id), region'
    quote: CHAR around CSV fields (default ")
    rejects: set bad rows aside here, as JSON Lines with their reason, and load the rest
    rename: give an input column another name; #3 is the third column; repeatable
    rest: keep unknown fields and values that do not fit in this column, as JSON, and load the row
    schema: all or some columns: 'id long not null, price decimal(10,2), tags list<string>'
    set: a table property; repeatable
    skip_rows: lines above the CSV header (default detected)
    sort_by: FIELDS to sort files by: 'service, ts desc nulls last'
    start: where a Kafka partition without a stored offset begins: earliest (the default), latest, or a time
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    unsafe_trust_offsets: skip by the stored offsets even if the input does not look like their stream, and go on
        after missing records
    until_end: stop at the offsets that Kafka's partitions have now
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    on_report: is called with each report as it is printed, on another thread
    """
    flags: dict[str, object] = {
        "branch": branch,
        "by-value": columns(by_value),
        "cluster-by": columns(cluster_by),
        "commit-every": commit_every,
        "commit-rows": commit_rows,
        "date-format": date_format,
        "debezium-encoding": debezium_encoding,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "evolve-schema": evolve_schema,
        "format-version": format_version,
        "idempotency-key": idempotency_key,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "key": columns(key),
        "max-rejects": max_rejects,
        "max-rows-per-file": max_rows_per_file,
        "new-stream": new_stream,
        "no-create": no_create,
        "no-header": no_header,
        "null": null,
        "offset-by": columns(offset_by),
        "offset-column": offset_column,
        "op-column": op_column,
        "partition-by": fields(partition_by),
        "quote": quote,
        "rejects": rejects,
        "rename": rename,
        "rest": rest,
        "schema": fields(schema),
        "set": set,
        "skip-rows": skip_rows,
        "sort-by": fields(sort_by),
        "start": start,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "unsafe-trust-offsets": unsafe_trust_offsets,
        "until-end": until_end,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("upsert", [Named(table), *sources], flags, on_report=on_report)


@overload
def changes(
    table: Table,
    *,
    branch: str | None = None,
    from_snapshot: int | str | None = None,
    limit: int | None = None,
    output_format: str | None = None,
    select: Sequence[str] | None = None,
    timezone: str | None = None,
    to_snapshot: int | str | None = None,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> "RecordBatchReader": ...


@overload
def changes(
    table: Table,
    *,
    output: Path,
    branch: str | None = None,
    from_snapshot: int | str | None = None,
    limit: int | None = None,
    output_format: str | None = None,
    select: Sequence[str] | None = None,
    timezone: str | None = None,
    to_snapshot: int | str | None = None,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report: ...


def changes(
    table: Table,
    *,
    branch: str | None = None,
    from_snapshot: int | str | None = None,
    limit: int | None = None,
    output: Path | None = None,
    output_format: str | None = None,
    select: Sequence[str] | None = None,
    timezone: str | None = None,
    to_snapshot: int | str | None = None,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Any:
    r"""Print the changes commit by commit, with a column _change: insert, delete, update_before or update_after.
    Applied to the first snapshot, they give the last. A compaction is no change.

    branch: work on this branch instead of main
    from_snapshot: start after this snapshot
    limit: stop after this many rows
    output: write to this file or storage URL, which appears only when complete
    output_format: table, csv, jsonl, parquet or arrow (default by the extension of -o, else table on a terminal,
        else csv)
    select: columns to read and compare; there are also _snapshot_id and _row_id
    timezone: zone of the times in --where (default UTC)
    to_snapshot: end with this snapshot (default the current one)
    where: read the changes to the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "from-snapshot": from_snapshot,
        "limit": limit,
        "output": output,
        "output-format": output_format,
        "select": columns(select),
        "timezone": timezone,
        "to-snapshot": to_snapshot,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.rows("changes", [Named(table)], flags)


def export(
    source: Source,
    dir: Path,
    *,
    allow_empty: bool = False,
    append: bool = False,
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    compression: str | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    escape: str | None = None,
    file_size: int | str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    max_rows_per_file: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output_format: str | None = None,
    overwrite: bool = False,
    overwrite_partitions: bool = False,
    partition_by: Sequence[str] | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    sort_by: Sequence[str] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Write the rows of a SOURCE as Parquet, CSV or JSON Lines files in DIR, which is local or a storage URL.
    Partitions become k=v directories that Hive, Spark and DuckDB read. Small Parquet files are merged by copying
    their pages.

    Files appear only once all are complete, and an overwrite deletes the old ones last. DIR must not overlap the
    source or any table.

    allow_empty: let --overwrite go ahead with no rows
    append: keep the files that DIR has
    as_of: read the table as it was then, such as 2026-01-02T03:04:05Z
    branch: the same as --ref
    by_value: number columns that take any spelling of a number, such as 007 for 7
    compression: of Parquet: zstd, snappy, gzip or none (default zstd, but a merge of snappy files keeps snappy)
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    dry_run: show what would change, and change nothing
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    file_size: end a file at this size (default 512MiB)
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    max_rows_per_file: end a file at this many rows
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    output_format: parquet (default), csv or jsonl
    overwrite: replace the files that DIR has
    overwrite_partitions: replace the partitions for which there are rows
    partition_by: fields that become k=v directories: 'region, day(ts) as day'
    quote: CHAR around CSV fields (default ")
    ref: read this branch or tag
    rename: give an input column another name; #3 is the third column; repeatable
    select: columns to read, such as id,address.zip; a table also has _file, _pos and _row_id
    skip_rows: lines above the CSV header (default detected)
    snapshot: read this snapshot
    sort_by: fields to sort each partition by: 'service, ts desc'
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    where: read only the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "allow-empty": allow_empty,
        "append": append,
        "as-of": as_of,
        "branch": branch,
        "by-value": columns(by_value),
        "compression": compression,
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "dry-run": dry_run,
        "encoding": encoding,
        "escape": escape,
        "file-size": file_size,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "max-rows-per-file": max_rows_per_file,
        "no-header": no_header,
        "null": null,
        "output-format": output_format,
        "overwrite": overwrite,
        "overwrite-partitions": overwrite_partitions,
        "partition-by": fields(partition_by),
        "quote": quote,
        "ref": ref,
        "rename": rename,
        "select": columns(select),
        "skip-rows": skip_rows,
        "snapshot": snapshot,
        "sort-by": fields(sort_by),
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("export", [source, dir], flags)


@overload
def scan(
    source: Stored | None = None,
    *,
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    limit: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output_format: str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split: Path | Mapping[str, Any] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> "RecordBatchReader": ...


@overload
def scan(
    source: Stored | None = None,
    *,
    count: Literal[True],
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    limit: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output_format: str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split: Path | Mapping[str, Any] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report: ...


@overload
def scan(
    source: Stored | None = None,
    *,
    explain: Literal[True],
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    limit: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output_format: str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split: Path | Mapping[str, Any] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report: ...


@overload
def scan(
    source: Stored | None = None,
    *,
    output: Path,
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    limit: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output_format: str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split: Path | Mapping[str, Any] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report: ...


def scan(
    source: Stored | None = None,
    *,
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    count: bool = False,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    explain: bool = False,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    limit: int | None = None,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    output: Path | None = None,
    output_format: str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split: Path | Mapping[str, Any] | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Any:
    r"""Read the rows of a SOURCE: a table, its *.metadata.json file, a file, directory, glob or storage URL, or - for
    stdin. A filter skips the files, row groups and pages that cannot match. With --json, rows are printed as JSON
    Lines.

    as_of: read the table as it was then, such as 2026-01-02T03:04:05Z
    branch: the same as --ref
    by_value: number columns that take any spelling of a number, such as 007 for 7
    count: print only the number of rows
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    explain: print what is pruned at each level, and no rows
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    limit: stop after this many rows
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    output: write to this file or storage URL, which appears only when complete
    output_format: table, csv, jsonl, parquet or arrow (default by the extension of -o, else table on a terminal,
        else csv)
    quote: CHAR around CSV fields (default ")
    ref: read this branch or tag
    rename: give an input column another name; #3 is the third column; repeatable
    select: columns to read, such as id,address.zip; a table also has _file, _pos and _row_id
    skip_rows: lines above the CSV header (default detected)
    snapshot: read this snapshot
    split: read just this element of 'nilas splits --json' (- for stdin), with no SOURCE
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    where: read only the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "as-of": as_of,
        "branch": branch,
        "by-value": columns(by_value),
        "count": count,
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "encoding": encoding,
        "escape": escape,
        "explain": explain,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "limit": limit,
        "no-header": no_header,
        "null": null,
        "output": output,
        "output-format": output_format,
        "quote": quote,
        "ref": ref,
        "rename": rename,
        "select": columns(select),
        "skip-rows": skip_rows,
        "snapshot": snapshot,
        "split": split,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.rows("scan", [source], flags)


def splits(
    source: Stored,
    *,
    as_of: str | datetime | None = None,
    branch: str | None = None,
    by_value: Sequence[str] | None = None,
    date_format: str | None = None,
    decimal_separator: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    escape: str | None = None,
    ignore: Sequence[str] | None = None,
    input_format: str | None = None,
    keep_empty_rows: bool = False,
    no_header: bool = False,
    null: Sequence[str] | None = None,
    open_file_cost: int | str | None = None,
    quote: str | None = None,
    ref: str | None = None,
    rename: Mapping[str, str | int] | None = None,
    select: Sequence[str] | None = None,
    skip_rows: int | None = None,
    snapshot: int | str | None = None,
    split_size: int | str | None = None,
    timezone: str | None = None,
    totals: str | None = None,
    truncate_nanos: bool = False,
    unsafe_plain_files: bool = False,
    where: str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Plan a scan as units of work that can be read anywhere.

    as_of: read the table as it was then, such as 2026-01-02T03:04:05Z
    branch: the same as --ref
    by_value: number columns that take any spelling of a number, such as 007 for 7
    date_format: FORMAT of dates, where the data does not settle it: dmy, mdy or a pattern such as %d.%m.%Y
    decimal_separator: CHAR before a number's fraction: . or , (default detected)
    delimiter: CHAR between CSV fields (default detected)
    encoding: CHARSET of text input, such as windows-1252 (default UTF-8, or that of a byte-order mark)
    escape: CHAR that escapes a quote in CSV, such as a backslash (default: the quote is doubled)
    ignore: input columns to leave out
    input_format: csv, tsv, jsonl, json, parquet, arrow or, for upsert, debezium-json (default detected)
    keep_empty_rows: read CSV rows without any value as rows of nulls
    no_header: the first CSV row is data
    null: TEXT that stands for null; repeatable
    open_file_cost: least that a file counts for (default the table's, or 4MiB)
    quote: CHAR around CSV fields (default ")
    ref: read this branch or tag
    rename: give an input column another name; #3 is the third column; repeatable
    select: columns to read, such as id,address.zip; a table also has _file, _pos and _row_id
    skip_rows: lines above the CSV header (default detected)
    snapshot: read this snapshot
    split_size: size to fill splits to (default the table's, or 128MiB)
    timezone: zone of times without an offset, in the input and in filters, such as Europe/Oslo (default UTC)
    totals: skip or keep a last CSV row that looks like totals (default an error)
    truncate_nanos: cut nanoseconds to microseconds
    unsafe_plain_files: take the files of a Delta, Iceberg or similar table without its log; old and deleted rows
        may come back
    where: read only the rows that match
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "as-of": as_of,
        "branch": branch,
        "by-value": columns(by_value),
        "date-format": date_format,
        "decimal-separator": decimal_separator,
        "delimiter": delimiter,
        "encoding": encoding,
        "escape": escape,
        "ignore": columns(ignore),
        "input-format": input_format,
        "keep-empty-rows": keep_empty_rows,
        "no-header": no_header,
        "null": null,
        "open-file-cost": open_file_cost,
        "quote": quote,
        "ref": ref,
        "rename": rename,
        "select": columns(select),
        "skip-rows": skip_rows,
        "snapshot": snapshot,
        "split-size": split_size,
        "timezone": timezone,
        "totals": totals,
        "truncate-nanos": truncate_nanos,
        "unsafe-plain-files": unsafe_plain_files,
        "where": where,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("splits", [source], flags)


def compact(
    table: Table,
    *,
    branch: str | None = None,
    deletes_only: bool = False,
    dry_run: bool = False,
    file_size: int | str | None = None,
    max_bytes: int | str | None = None,
    min_age: str | timedelta | None = None,
    partial_progress: bool = False,
    rewrite_all: bool = False,
    task_size: int | str | None = None,
    where: str | None = None,
    write_plan: Path | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Rewrite the files of each partition that are small, have many deleted rows, overlap heavily or are far too
    large. The rows stay the same, and other writers can go on meanwhile.

    With --deletes-only no data file is rewritten. Equality deletes become position deletes or deletion vectors,
    which more engines read, each data file's delete files are merged, and those that apply to nothing go.

    branch: work on this branch instead of main
    deletes_only: convert, merge and drop delete files, and rewrite no data file
    dry_run: show what would change, and change nothing
    file_size: size of the new files (default the table's target)
    max_bytes: rewrite no more than this
    min_age: leave files alone that are younger, such as 1h or 7d
    partial_progress: commit in steps, and go on past a failure
    rewrite_all: rewrite every file, into the current partition spec
    task_size: most input of one group of files (default 100GiB)
    where: take only files that may hold a matching row
    write_plan: write the tasks for 'nilas task run' instead of running them
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "deletes-only": deletes_only,
        "dry-run": dry_run,
        "file-size": file_size,
        "max-bytes": max_bytes,
        "min-age": min_age,
        "partial-progress": partial_progress,
        "rewrite-all": rewrite_all,
        "task-size": task_size,
        "where": where,
        "write-plan": write_plan,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("compact", [Named(table)], flags)


def expire(
    table: Table,
    *,
    dry_run: bool = False,
    older_than: str | timedelta | None = None,
    retain_last: int | None = None,
    unsafe_delete_first: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Drop the snapshots that were replaced longer ago than --older-than and are beyond the last --retain-last of
    their branch, then delete the files that no other snapshot needs. What a branch or tag names is kept, and
    other writers can go on meanwhile. An expired snapshot cannot be read or rolled back to.

    dry_run: show what would change, and change nothing
    older_than: keep what was current within this time (default the table's setting, or 5d)
    retain_last: keep this many on each branch, however old (default the table's setting, or 1)
    unsafe_delete_first: if the disk is too full to commit, delete the files first; nobody may tag or roll back
        meanwhile
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "older-than": older_than,
        "retain-last": retain_last,
        "unsafe-delete-first": unsafe_delete_first,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("expire", [Named(table)], flags)


def inspect(
    table: Table,
    topic: Literal["files", "manifests", "snapshots", "refs", "partitions"] | None = None,
    *,
    branch: str | None = None,
    html: Path | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Show a table's columns and properties, its health and the command that would help, or list its parts. It reads
    the metadata, and no data file.

    branch: work on this branch instead of main
    html: also write a page with pictures; - for stdout
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "html": html,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("inspect", [Named(table), topic], flags)


def maintain(
    *tables: Table,
    all_tables: bool = False,
    delete_orphans: bool = False,
    dry_run: bool = False,
    every: str | timedelta | None = None,
    listen: str | None = None,
    log_format: str | None = None,
    max_duration: str | timedelta | None = None,
    namespace: str | None = None,
    shard: str | None = None,
    skip: Sequence[str] | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
    on_report: OnReport | None = None,
) -> list[Report]:
    r"""Look at each table's metadata and do what it needs, the worst table first. One table's failure does not stop
    the rest. Compaction is size-tiered, so that rows are not rewritten again and again.

    all_tables: take every table of the catalog
    delete_orphans: also delete unreferenced files that are three days old
    dry_run: show what would change, and change nothing
    every: keep running, and start a pass this often
    listen: serve /metrics, /healthz and a health page; on loopback unless ADDR names a host
    log_format: log to stderr as text or json (default text with --every, else no log)
    max_duration: start nothing more in a pass after this time
    namespace: take the tables in and below a namespace
    shard: take only part I of N of the tables
    skip: leave out compact, rewrite-manifests, expire or orphans; repeatable
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    on_report: is called with each report as it is printed, on another thread
    """
    flags: dict[str, object] = {
        "all-tables": all_tables,
        "delete-orphans": delete_orphans,
        "dry-run": dry_run,
        "every": every,
        "listen": listen,
        "log-format": log_format,
        "max-duration": max_duration,
        "namespace": namespace,
        "shard": shard,
        "skip": skip,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.reports("maintain", [*map(Named, tables)], flags, on_report=on_report)


def orphans(
    table: Table,
    *,
    delete: bool = False,
    dry_run: bool = False,
    older_than: str | timedelta | None = None,
    unsafe_recent: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""List the old files below a table's location that no snapshot or other metadata refers to, such as those of a
    writer that was killed. Only --delete removes them. Nothing is removed if any metadata is unreadable or
    another table may use the location.

    delete: delete the orphans, for good
    dry_run: show what would change, and change nothing
    older_than: leave files alone that were modified more recently (default 3d)
    unsafe_recent: allow --older-than under 24h, which can destroy a write in progress
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "delete": delete,
        "dry-run": dry_run,
        "older-than": older_than,
        "unsafe-recent": unsafe_recent,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("orphans", [Named(table)], flags)


def rewrite_manifests(
    table: Table,
    *,
    branch: str | None = None,
    dry_run: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Merge a table's manifests to commit.manifest.target-size-bytes and give each its own range of partitions, so
    that a query or a delete opens few. No data file is touched.

    branch: work on this branch instead of main
    dry_run: show what would change, and change nothing
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "dry-run": dry_run,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("rewrite-manifests", [Named(table)], flags)


def task_commit(
    table: Table,
    results: Lines,
    *,
    dry_run: bool = False,
    partial_progress: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Commit results of one plan as one snapshot. It may be run again with more. It takes one result for each task,
    and leaves out those that have been committed, so a repeat changes nothing.

    dry_run: show what would change, and change nothing
    partial_progress: commit the other tasks if some conflict
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "partial-progress": partial_progress,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("task commit", [Named(table)], flags, lines=results)


def task_run(
    tasks: Lines,
    *,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
    on_report: OnReport | None = None,
) -> list[Report]:
    r"""Run the tasks on stdin one after another, and stop at the first that fails. It changes no table, and running a
    task twice is safe. It needs credentials for the table's storage, and its s3.endpoint if it has one. With
    --catalog, a REST catalog can give both.

    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    on_report: is called with each report as it is printed, on another thread
    """
    flags: dict[str, object] = {
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.reports("task run", [], flags, lines=tasks, on_report=on_report)


def verify(
    table: Table,
    *,
    deep: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Check that every file of every snapshot exists with its recorded size, rows and statistics. That reads the
    manifests and each file's footer; --deep also reads every row. TABLE may be a *.metadata.json file. Nothing is
    changed. The exit code is 6 if there is damage.

    deep: also check every row against checksums, bounds, its partition and the sort order
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "deep": deep,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("verify", [Named(table)], flags)


def alter(
    table: Table,
    *,
    add_column: Sequence[str] | None = None,
    cluster_by: Sequence[str] | None = None,
    comment: Mapping[str, str | int] | None = None,
    drop_column: Sequence[str] | None = None,
    dry_run: bool = False,
    format_version: int | None = None,
    key: Sequence[str] | None = None,
    partition_by: Sequence[str] | None = None,
    rename_column: Mapping[str, str | int] | None = None,
    retype: Sequence[str] | None = None,
    set: Mapping[str, str | int] | None = None,
    sort_by: Sequence[str] | None = None,
    unset: Sequence[str] | None = None,
    widen: Sequence[str] | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Change a table's columns, layout or properties, in one commit.

    Columns are dropped, renamed, added, widened and retyped in that order, and the other flags speak of the
    result. Files that exist keep their partitioning and order until they are compacted.

    Only --retype writes files: it converts the column in each of them, and copies the other columns. If one value
    would lose anything, it names that value and changes nothing.

    add_column: COLUMN to add, as 'name type'; repeatable
    cluster_by: columns that compaction clusters rows by, instead of a sort order; '' for none
    comment: COLUMN=TEXT of a column's new comment; repeatable
    drop_column: NAME of a column to drop; repeatable
    dry_run: show what would change, and change nothing
    format_version: format version to upgrade to: 2 or 3
    key: columns that identify a row; '' for none
    partition_by: partitioning of new files, such as 'day(ts), bucket(16, id)'; '' for none
    rename_column: OLD=NEW names of a column; repeatable
    retype: COLUMN and the type to convert its values to, as 'day date'; repeatable
    set: table property to set; repeatable
    sort_by: sort order of new files, such as 'host, ts desc'; '' for none
    unset: KEY of a table property to remove; repeatable
    widen: COLUMN and its wider type, as 'id long'; repeatable
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "add-column": add_column,
        "cluster-by": columns(cluster_by),
        "comment": comment,
        "drop-column": drop_column,
        "dry-run": dry_run,
        "format-version": format_version,
        "key": columns(key),
        "partition-by": fields(partition_by),
        "rename-column": rename_column,
        "retype": retype,
        "set": set,
        "sort-by": fields(sort_by),
        "unset": unset,
        "widen": widen,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("alter", [Named(table)], flags)


def branch(
    table: Table,
    name: str,
    *,
    delete: bool = False,
    dry_run: bool = False,
    snapshot: int | str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Create or delete a branch. Commands with --branch commit to it, and readers of main see nothing of that until
    'nilas publish'. All branches share the table's columns, layout and properties.

    delete: remove the branch
    dry_run: show what would change, and change nothing
    snapshot: the snapshot to start at (default the current one)
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "delete": delete,
        "dry-run": dry_run,
        "snapshot": snapshot,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("branch", [Named(table), name], flags)


def drop(
    table: Table,
    *,
    dry_run: bool = False,
    purge: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Remove a table from the catalog. Its files stay, and 'nilas register' brings it back, unless you give --purge.

    dry_run: show what would change, and change nothing
    purge: also delete the table's data and metadata files, for good
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "purge": purge,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("drop", [Named(table)], flags)


def publish(
    table: Table,
    branch: str,
    *,
    dry_run: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Give main the changes of a branch, with their offsets and idempotency keys, in one commit.

    It fast-forwards main. If main has moved and the branch has only appended, it commits the branch's files on
    top of main. Otherwise it changes nothing and exits with code 3, as it also does if rows or keys would be
    doubled. Afterwards the branch is at the same snapshot as main.

    dry_run: show what would change, and change nothing
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("publish", [Named(table), branch], flags)


def register(
    table: Table,
    metadata: Path,
    *,
    dry_run: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Add an existing Iceberg table to the catalog, by its newest *.metadata.json file. Nothing is copied, so no
    other catalog should go on writing the same table.

    dry_run: show what would change, and change nothing
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("register", [Named(table), metadata], flags)


def relocate(
    *tables: Table,
    dry_run: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Make the tables of a copied or moved embedded warehouse name their files where they now are, with all their
    snapshots and tags. Without TABLE it takes every table. It rewrites no data file, changes nothing in the old
    place, and can be run again after a failure.

    dry_run: show what would change, and change nothing
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("relocate", [*map(Named, tables)], flags)


def rename(
    table: Table,
    new: str,
    *,
    dry_run: bool = False,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Give a table another name, in the same namespace or in another, which is created if need be. A name without a
    namespace is in the namespace default.

    No file is moved, and the table keeps its history. A writer that is running under the old name fails at its
    next commit. A new table under the old name gets a directory of its own.

    dry_run: show what would change, and change nothing
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "dry-run": dry_run,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("rename", [Named(table), new], flags)


def rollback(
    table: Table,
    *,
    branch: str | None = None,
    dry_run: bool = False,
    snapshot: int | str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Make an earlier snapshot the current one.

    Nothing is deleted, so rolling back to the snapshot that was current undoes it. The table's columns, layout
    and properties stay as they are.

    branch: work on this branch instead of main
    dry_run: show what would change, and change nothing
    snapshot: the snapshot to go back to
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "branch": branch,
        "dry-run": dry_run,
        "snapshot": snapshot,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("rollback", [Named(table)], flags)


def tables(
    namespace: str | None = None,
    *,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""List tables, one name a line.

    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("tables", [namespace], flags)


def tag(
    table: Table,
    name: str,
    *,
    delete: bool = False,
    dry_run: bool = False,
    snapshot: int | str | None = None,
    catalog: str | None = None,
    config: Mapping[str, str | int] | None = None,
    memory: int | str | None = None,
    spill_dir: Path | None = None,
    threads: int | None = None,
    warehouse: Path | None = None,
) -> Report:
    r"""Name a snapshot, or remove such a name.

    delete: remove the tag
    dry_run: show what would change, and change nothing
    snapshot: the snapshot to name (default the current one)
    catalog: use the catalog NAME from .pyiceberg.yaml instead [$NILAS_CATALOG]
    config: a catalog, storage or Kafka setting, such as s3.endpoint=URL; repeatable [$NILAS_CONFIG, a JSON
        object]
    memory: limit on peak resident memory (default 1GiB, less in a small container) [$NILAS_MEMORY]
    spill_dir: DIR for work that does not fit in memory (default the temporary directory) [$NILAS_SPILL_DIR]
    threads: use N cores (default all) [$NILAS_THREADS]
    warehouse: DIR of the embedded catalog and its tables (default ./warehouse) [$NILAS_WAREHOUSE]
    """
    flags: dict[str, object] = {
        "delete": delete,
        "dry-run": dry_run,
        "snapshot": snapshot,
        "catalog": catalog,
        "config": config,
        "memory": memory,
        "spill-dir": spill_dir,
        "threads": threads,
        "warehouse": warehouse,
    }
    return _call.report("tag", [Named(table), name], flags)


def version(
) -> Report:
    r"""Print the version of this binary.
    """
    flags: dict[str, object] = {
    }
    return _call.report("version", [], flags)
