"""Lists, maps and structs, with nulls and empty values at every depth, before and after compaction."""

from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from interop.harness import checks
from interop.harness.rows import assert_same_rows
from interop.kinds import KINDS

ROWS, COMMITS = 3000, 3
# Spark has no time type and reads a UUID as text.
LEAVES = {kind.arrow: kind for kind in KINDS if kind.name not in ("time", "uuid")}
POINT = pa.struct([pa.field("x", pa.float64(), nullable=False), ("label", pa.string())])
SCHEMA = pa.schema(
    [
        ("tags", pa.list_(pa.string())),
        ("matrix", pa.list_(pa.list_(pa.int32()))),
        pa.field("dense", pa.list_(pa.field("element", pa.float32(), nullable=False)), nullable=False),
        ("flags", pa.list_(pa.bool_())),
        ("points", pa.list_(POINT)),
        ("attributes", pa.map_(pa.string(), pa.int64())),
        ("deep", pa.map_(pa.int32(), pa.struct([("paths", pa.list_(pa.map_(pa.string(), POINT)))]))),
        ("outer", pa.struct([("z", pa.int32()), ("inner", POINT), ("a", pa.list_(pa.decimal128(20, 2)))])),
        ("leaves", pa.struct([(f"f{i}", arrow) for i, arrow in enumerate(LEAVES)])),
    ]
)


def value(rng, field):
    kind = field.type
    if field.nullable and rng.random() < 0.2:
        return None
    length = rng.choice([0, 1, 1, 2, 4])
    if pa.types.is_map(kind):
        keys = dict.fromkeys(value(rng, kind.key_field) for _ in range(length))
        return [(key, value(rng, kind.item_field)) for key in keys]
    if pa.types.is_list(kind):
        # Now and then, one row is longer than a page.
        return [value(rng, kind.value_field) for _ in range(600 if rng.random() < 0.001 else length)]
    if pa.types.is_struct(kind):
        return {child.name: value(rng, child) for child in kind}
    return rng.choice(LEAVES[kind].edges) if rng.random() < 0.3 else LEAVES[kind].random(rng)


@pytest.fixture(scope="module")
def want():
    rng = Random(1)
    rows = pa.table([pa.array([value(rng, f) for _ in range(ROWS)], f.type) for f in SCHEMA], schema=SCHEMA)
    return rows.append_column("key", pa.array(rng.sample(range(ROWS), ROWS)))


@pytest.mark.parametrize("sort_by", ["key desc", "outer.z, key", None])
def test_nested_values_survive(sort_by, want, nilas, spark):
    definition = ["--set=write.parquet.page-size-bytes=1024", "--set=write.parquet.row-group-size-bytes=262144"]
    if sort_by:
        definition += ["--sort-by", sort_by]
    for start in range(0, ROWS, ROWS // COMMITS):
        nilas.ingest("db.t", want.slice(start, ROWS // COMMITS), *definition)

    # PyIceberg turns a null list or map of structs into an empty one, whoever wrote it.
    emptied = want
    for name in ("points", "deep"):
        column = pa.array([row or [] for row in want[name].to_pylist()], want[name].type)
        emptied = emptied.set_column(SCHEMA.get_field_index(name), name, column)

    def check():
        files = nilas.data_files("db.t")
        assert_same_rows(nilas.scan("db.t"), want, "Nilas")
        assert_same_rows(spark.table("db.t").toArrow(), want, "Spark")
        assert_same_rows(nilas.table("db.t").scan().to_arrow(), emptied, "PyIceberg")
        checks.assert_files_hold(files, want)
        if sort_by == "key desc":
            checks.assert_sort_first(nilas, "db.t", ["key"])
        # Skipping pages by the key's index lands in the middle of the nested columns' chunks.
        some = want.filter((pc.field("key") >= 1500) & (pc.field("key") < 1520))
        got = spark.read.parquet(*files).where("key >= 1500 AND key < 1520").select(want.column_names)
        assert_same_rows(got.toArrow(), some, "Spark on the files")
        for condition, matches in {
            "outer.z = 2147483647": pc.field("outer", "z") == 2147483647,
            "outer.z IS NULL": pc.field("outer", "z").is_null(),
            "outer.inner.label = 'iceberg'": pc.field("outer", "inner", "label") == "iceberg",
        }.items():
            keys = want.filter(matches).select(["key"])
            assert keys.num_rows > 0
            assert_same_rows(spark.table("db.t").where(condition).select("key").toArrow(), keys, condition)

    check()
    assert nilas.json("compact", "db.t")["files_removed"] == COMMITS
    check()
