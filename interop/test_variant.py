"""Variants, geometries, geographies and unknown: tables that Spark and Java write, and Nilas maintains."""

import json
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop.harness import paths
from interop.harness.spark import java_table
from nilas_spark import _binary, _types
from nilas_spark._source import Reader, Scan

# Each batch is shredded in another way. Later rows of one do not fit the types that its first rows suggest.
BATCHES = [
    [
        '{"a":1,"b":"x","c":{"d":[1,2,3],"e":true}}',
        '{"a":2,"c":{"d":[],"f":1.25}}',
        '{"a":"three","z":null}',
        "7",
        None,
    ],
    ['{"a":"text","b":12345678901234567890.123}', '{"a":"more","b":1.5}', "{}", "null", '"é ' + "long" * 30 + '"'],
    ['[{"k":1},{"k":2,"l":[[1],[]]},{}]', "[]", '[null,{"k":"v"},5]', '{"k":1}'],
    ["1", "300", "70000", "5000000000", "-2.5", "false"],
]
ROWS = dict(enumerate(text for batch in BATCHES for text in batch))


def parse(text):
    return None if text is None else json.loads(text, parse_float=Decimal)


def sql(text):
    return "NULL" if text is None else f"'{text}'"


def data_files(spark):
    return [row[0].removeprefix("file://") for row in spark.sql("SELECT file_path FROM db.t.data_files").collect()]


def by_nilas(nilas, *args):
    rows = map(parse, nilas.run("scan", "db.t", "--output-format=jsonl", *args).stdout.splitlines())
    return {row.pop("id"): row for row in rows}


def by_spark(spark):
    texts = spark.sql("SELECT to_json(struct(*), map('ignoreNullFields', 'false')) FROM db.t").collect()
    return {row.pop("id"): row for row in (parse(text) for (text,) in texts)}


def nested(value):
    return {"v": value, "s": {"w": value}, "l": [value, 1], "m": {"k": value}}


def test_shredded_variants_of_spark_are_maintained(nilas, spark, tmp_path):
    spark.sql(
        "CREATE TABLE db.t (id int, v variant, s struct<w: variant>, l array<variant>, m map<string, variant>) "
        "USING iceberg TBLPROPERTIES ('format-version'='3', 'write.parquet.shred-variants'='true', "
        "'write.parquet.variant-inference-buffer-size'='2')"
    )
    ids = iter(ROWS)
    for batch in BATCHES:
        values = ", ".join(f"({next(ids)}, {sql(text)})" for text in batch)
        spark.sql(
            "INSERT INTO db.t SELECT /*+ COALESCE(1) */ id, v, named_struct('w', v), array(v, parse_json('1')), "
            f"map('k', v) FROM (SELECT id, parse_json(text) v FROM VALUES {values} AS t(id, text))"
        )
    leaves = [tuple(c.path for c in pq.ParquetFile(path).schema) for path in data_files(spark)]
    assert len(set(leaves)) == len(BATCHES)
    assert any("v.typed_value.c.typed_value.d.typed_value.list.element.typed_value" in paths for paths in leaves)

    want = {key: nested(parse(text)) for key, text in ROWS.items()}

    def check():
        assert by_nilas(nilas) == want
        assert by_spark(spark) == want
        nilas.run("verify", "db.t", "--deep")

    check()
    (tmp_path / "n.csv").write_text("id,n\n" + "".join(f"{key},{key * 2}\n" for key in want))
    nilas.run("backfill", "db.t", "--from=n.csv", "--on=id")
    for key, row in want.items():
        row["n"] = key * 2
    assert all(any("typed_value" in c.path for c in pq.ParquetFile(path).schema) for path in data_files(spark))
    nilas.run("delete", "db.t", "--where=id = 1")
    del want[1]
    check()

    nilas.run("compact", "db.t")
    check()
    assert len(data_files(spark)) == 1
    # The JSON null of row 8 is a value, and Java prunes by the counts of nulls.
    assert list(by_nilas(nilas, "--where=v is null")) == [4]
    assert [row.id for row in spark.sql("SELECT id FROM db.t WHERE v IS NULL").collect()] == [4]
    assert spark.sql("SELECT id FROM db.t WHERE try_variant_get(v, '$.a', 'string') = 'text'").collect()[0].id == 5
    [file] = spark.sql("SELECT value_counts, null_value_counts, lower_bounds FROM db.t.data_files").collect()
    assert (file.value_counts[2], file.null_value_counts[2], 2 in file.lower_bounds) == (len(want), 1, False)


def test_spark_and_duckdb_read_the_variants_that_nilas_loads(nilas, spark, duck):
    wide = json.dumps({f"key{n}": n for n in range(300, 0, -1)})
    texts = [
        *(text for text in ROWS.values() if text not in (None, "null")),
        wide,
        "0.1234567890123456789012345",
        "1e-7",
    ]
    lines = "".join(f'{{"id": {key}, "v": {text}}}\n' for key, text in enumerate(texts))
    definition = "--schema=id long, v variant", "--format-version=3", "--key=id"
    nilas.run("ingest", "db.t", "-", *definition, stdin=lines)
    nilas.run("upsert", "db.t", "-", stdin='id,v\n0,"{""new"": [1.50]}"\n')
    want = {key: {"v": parse(text)} for key, text in enumerate(['{"new": [1.5]}', *texts[1:]])}
    assert by_spark(spark) == want
    # Spark finds a key of a wide object by a binary search.
    found = spark.sql("SELECT sum(try_variant_get(v, '$.key177', 'int')) FROM db.t").collect()
    assert found[0][0] == 177

    nilas.run("compact", "db.t", "--rewrite-all")
    [path] = data_files(spark)
    assert duck.sql(f"SELECT DISTINCT typeof(v) FROM '{path}'").fetchall() == [("VARIANT",)]
    rows = duck.sql(f"SELECT id, v::JSON FROM '{path}'").fetchall()
    assert {key: {"v": parse(text)} for key, text in rows} == want


def test_variants_of_plain_parquet_files_are_loaded_and_adopted(nilas, spark, duck, tmp_path):
    values = ", ".join(f"({key}, {sql(text)})" for key, text in ROWS.items() if text not in (None, "null"))
    want = {key: {"v": parse(text)} for key, text in ROWS.items() if text not in (None, "null")}
    rows = spark.sql(f"SELECT id, parse_json(text) v FROM VALUES {values} AS t(id, text)")
    spark.conf.set("spark.sql.variant.forceShreddingSchemaForTest", "a long, c struct<d: array<int>>")
    rows.coalesce(1).write.parquet(str(tmp_path / "spark"))
    [path] = (tmp_path / "spark").glob("*.parquet")
    assert any("typed_value" in c.path for c in pq.ParquetFile(path).schema)

    nilas.run("ingest", "db.t", path, "--format-version=3")
    assert by_spark(spark) == want
    nilas.run("delete", "db.t", "--where=true")
    nilas.run("alter", "db.t", "--set=write.parquet.shred-variants=true")
    nilas.run("add-files", "db.t", path)
    assert by_nilas(nilas) == want
    assert by_spark(spark) == want

    duck.sql(f"COPY (SELECT * FROM '{path}') TO '{tmp_path}/duck.parquet'")
    nilas.run("ingest", "db.t", "duck.parquet", "--overwrite")
    assert by_nilas(nilas) == want


def point(x, y):
    return struct.pack("<BIdd", 1, 1, x, y)


@pytest.mark.parametrize(("kind", "srid"), [("geometry", 3857), ("geography", 4326)])
def test_geometries_and_unknown_pass_through(kind, srid, nilas, spark, tmp_path):
    spark.conf.set("spark.sql.geospatial.enabled", "true")
    spark.sql(
        f"CREATE TABLE db.t (id int NOT NULL, g {kind}({srid})) USING iceberg TBLPROPERTIES ('format-version'='3')"
    )
    want = {key: point(key, -key) for key in range(6)} | {6: None}
    read = {"geometry": "st_setsrid(st_geomfromwkb(wkb), 3857)", "geography": "st_geogfromwkb(wkb)"}[kind]
    for keys in ([0, 1, 2], [3, 4, 5, 6]):
        values = ", ".join(f"({key}, {'NULL' if want[key] is None else f'x{sql(want[key].hex())}'})" for key in keys)
        spark.sql(f"INSERT INTO db.t SELECT id, {read} FROM VALUES {values} AS t(id, wkb)")
    types = spark._jvm.org.apache.iceberg.types.Types
    java_table(spark, "db.t").updateSchema().addColumn("u", types.fromTypeName("unknown")).commit()
    logical = pq.ParquetFile(data_files(spark)[0]).schema.column(1).logical_type.to_json()
    assert kind in logical.lower()

    (tmp_path / "n.csv").write_text("id,n\n0,1\n3,2\n")
    nilas.run("backfill", "db.t", "--from=n.csv", "--on=id")
    nilas.run("alter", "db.t", "--key=id")
    nilas.run("upsert", "db.t", "-", stdin=f"id,g\n1,{point(9, 9).hex()}\n")
    nilas.run("delete", "db.t", "--where=id = 2")
    nilas.run("compact", "db.t")
    want[1] = point(9, 9)
    del want[2]

    rows = spark.sql("SELECT id, st_asbinary(g), u FROM db.t").collect()
    assert {key: (wkb and bytes(wkb), u) for key, wkb, u in rows} == {key: (wkb, None) for key, wkb in want.items()}
    assert {key: row["g"] for key, row in by_nilas(nilas).items()} == {k: wkb and wkb.hex() for k, wkb in want.items()}
    [path] = data_files(spark)
    file = pq.ParquetFile(path)
    assert [column.name for column in file.schema if column.name[0] != "_"] == ["id", "g", "n"]
    assert json.loads(file.schema.column(1).logical_type.to_json()) == json.loads(logical)
    assert (
        not file.metadata.row_group(0).column(1).is_stats_set
        or not file.metadata.row_group(0).column(1).statistics.has_min_max
    )
    [entry] = java_table(spark, "db.t").currentSnapshot().addedDataFiles(java_table(spark, "db.t").io())
    assert (entry.nullValueCounts()[2], 2 in entry.lowerBounds()) == (1, False)
    nilas.run("verify", "db.t", "--deep")


def test_the_spark_package_gives_variants_as_sparks_own(nilas, spark, monkeypatch):
    monkeypatch.setenv("NILAS_BIN", str(paths.binary()))
    lines = '{"v": {"a": [1.5]}, "l": [null, "x"]}\n{"l": []}\n'
    nilas.run("ingest", "db.t", "-", "--schema=v variant, l list<variant>", "--format-version=3", stdin=lines)
    scan = Scan.parse({"path": "db.t", "warehouse": str(nilas.warehouse)}, _binary.on_driver())
    reader = Reader(scan, scan.columns(), None)
    rows = pa.Table.from_batches([batch for split in reader.partitions() for batch in reader.read(split)])
    frame = spark.createDataFrame(rows, _types.spark_schema(scan.columns()))
    assert frame.schema.simpleString() == "struct<v:variant,l:array<variant>>"
    texts = frame.selectExpr("to_json(v)", "to_json(l)").collect()
    assert [tuple(row) for row in texts] == [('{"a":[1.5]}', '[null,"x"]'), (None, "[]")]
