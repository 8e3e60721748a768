"""Public data sets, ingested in several commits and compacted, read back value for value."""

import csv
import json
from datetime import date, datetime

import pyarrow as pa
import pytest

from interop.harness import checks

COMMITS = 4
PARSE = {
    "string": (pa.string(), str),
    "long": (pa.int64(), int),
    "double": (pa.float64(), float),
    "date": (pa.date32(), date.fromisoformat),
    "timestamp": (pa.timestamp("us"), lambda text: datetime.strptime(text, "%Y/%m/%d %H:%M")),
}

# For each file: the types that inference must find, the sort order and its columns.
FILES = {
    "birdstrikes.csv": (
        ["string"] * 3 + ["date"] + ["string"] * 6 + ["long"] * 4,
        '"Origin State", "Speed IAS in knots" desc, "Cost Total $"',
        ["Origin State", "Speed IAS in knots", "Cost Total $"],
    ),
    "seattle-weather.csv": (["date"] + ["double"] * 4 + ["string"], "weather, temp_min desc", ["weather", "temp_min"]),
    "unemployment.tsv": (["long", "double"], "rate", ["rate"]),
    "zipcodes.csv": (["string", "double", "double"] + ["string"] * 3, "state, zip_code", ["state", "zip_code"]),
    "flights-20k.json": (["timestamp", "long", "long", "string", "string"], "origin, date", ["origin", "date"]),
    "flights-200k.arrow": (["int", "int", "float"], "distance desc, delay", ["distance", "delay"]),
}


def typed(records, types):
    columns = {}
    for name, kind in zip(records[0], types, strict=True):
        arrow, parse = PARSE[kind]
        columns[name] = pa.array([None if r[name] == "" else parse(r[name]) for r in records], arrow)
    return pa.table(columns)


def deal(source, types, parts):
    """Deals a file's rows out to files of its own format, so that they overlap. Returns all the rows."""
    if source.suffix == ".arrow":
        rows = pa.ipc.open_file(source).read_all()
        for i, part in enumerate(parts):
            with pa.ipc.new_file(part, rows.schema) as writer:
                writer.write_table(rows.take(list(range(i, rows.num_rows, len(parts)))))
        return rows.cast(pa.schema(zip(rows.column_names, [pa.int32(), pa.int32(), pa.float32()], strict=True)))
    if source.suffix == ".json":
        records = json.loads(source.read_bytes())
        for i, part in enumerate(parts):
            part.write_text(json.dumps(records[i :: len(parts)]))
        return typed(records, types)
    header, *lines = source.read_bytes().splitlines(keepends=True)
    for i, part in enumerate(parts):
        part.write_bytes(header + b"".join(lines[i :: len(parts)]))
    with source.open(newline="") as text:
        return typed(list(csv.DictReader(text, delimiter="\t" if source.suffix == ".tsv" else ",")), types)


def test_every_file_has_a_case(testdata):
    assert sorted(path.name for path in (testdata / "real").iterdir()) == sorted(FILES)


@pytest.mark.parametrize("name", FILES)
def test_survives_ingest_and_compaction(name, nilas, spark, testdata, tmp_path):
    types, sort_by, sort_columns = FILES[name]
    source = testdata / "real" / name
    parts = [tmp_path / f"{i}{source.suffix}" for i in range(COMMITS)]
    want = deal(source, types, parts)

    nilas.run("create", "db.t", "--like", source, "--sort-by", sort_by)
    assert [str(field.field_type) for field in nilas.table("db.t").schema().fields] == types
    assert sum(nilas.json("ingest", "db.t", part)["rows_added"] for part in parts) == want.num_rows

    def check(file_count):
        files = nilas.data_files("db.t")
        assert len(files) == file_count
        checks.assert_table_holds(nilas, spark, "db.t", want)
        checks.assert_files_hold(files, want)
        checks.assert_sort_first(nilas, "db.t", sort_columns)
        checks.assert_metrics_true(nilas, "db.t")
        fields = nilas.table("db.t").sort_order().fields
        keys = [
            (column, "descending" if f.direction.value == "desc" else "ascending")
            for column, f in zip(sort_columns, fields, strict=True)
        ]
        for file in files:
            rows = checks.read_file(file).select(sort_columns)
            assert rows.equals(rows.sort_by(keys))

    check(COMMITS)
    report = nilas.json("compact", "db.t")
    assert [report[key] for key in ("files_removed", "files_added", "rows_removed", "rows_added")] == [COMMITS, 1, 0, 0]
    check(1)
    assert nilas.json("compact", "db.t")["snapshot_id"] is None
