"""Partition values and directories agree with Spark's and PyIceberg's at the edges of every type."""

from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg import expressions as ice

from interop.harness import checks
from interop.harness.nilas import local
from interop.harness.rows import assert_same_rows, exact_values
from interop.kinds import KINDS

BY_NAME = {kind.name: kind for kind in KINDS}


def edges(kind):
    # A file name holds 255 bytes, and Spark writes the whole escaped value into one.
    values = [None, *(v for v in kind.edges if not isinstance(v, str) or len(v.encode()) < 60)]
    if kind.name.startswith("decimal"):
        values[1] = Decimal(f"{50 - 10**kind.arrow.precision}e-{kind.arrow.scale}")  # The least that truncates.
    return pa.table({"id": range(len(values)), "v": kind.array(values)})


def load(nilas, kind, spec):
    """Ingests the edges twice, so that every partition has two files to compact."""
    nilas.run("create", "db.t", "--schema", f"id long, v {kind.name}", "--partition-by", spec)
    for _ in range(2):
        nilas.ingest("db.t", edges(kind))
    return pa.concat_tables([edges(kind)] * 2)


def partitions(spark, name):
    """Returns, for each row, its partition in the manifests and its directory."""
    rows = spark.sql(f"SELECT id, CAST(_partition AS STRING), _file FROM {name}").collect()
    return sorted({(row, partition, file[file.rindex("/data/") : file.rindex("/")]) for row, partition, file in rows})


def assert_found_by_equality(spark, kind):
    """Equality prunes manifests by their summaries, and then files by their partition values."""
    values = exact_values(edges(kind)["v"])
    usable = [(i, v) for i, v in enumerate(values) if v is not None and v == v and repr(v) not in ("0.0", "-0.0")]
    selects = [f"SELECT {i}, id FROM db.t WHERE v = {kind.sql(v, 'spark')}" for i, v in usable]
    found = spark.sql(" UNION ALL ".join([*selects, "SELECT 0, id FROM db.t WHERE v IS NULL"])).collect()
    assert sorted(map(tuple, found)) == sorted([(i, i) for i, _ in [(0, None), *usable]] * 2)


@pytest.mark.parametrize(
    ("name", "spec"), [(kind.name, spec) for kind in KINDS if kind.name != "time" for spec in kind.transforms]
)
def test_agrees_with_spark(name, spec, nilas, spark):
    kind = BY_NAME[name]
    want = load(nilas, kind, spec)
    ours = nilas.table("db.t")
    nilas.pyiceberg().create_table("db.twin", ours.schema(), partition_spec=ours.spec())
    # The rows come from an unpartitioned table, because readers take an identity column from the partition.
    nilas.ingest("db.plain", edges(kind))
    spark.sql("INSERT INTO db.twin SELECT * FROM db.plain")
    theirs = partitions(spark, "db.twin")
    query = "SELECT id, CAST(v AS STRING) FROM {} ORDER BY id"
    text = spark.sql(query.format("db.plain")).collect()

    def check():
        assert partitions(spark, "db.t") == theirs
        assert_same_rows(nilas.scan("db.t"), want, "Nilas")
        assert spark.sql(query.format("db.t")).collect()[::2] == text
        assert_found_by_equality(spark, kind)

    check()
    assert_same_rows(nilas.scan("db.twin"), edges(kind), "Nilas, on Spark's table")
    nilas.run("compact", "db.t")
    assert spark.table("db.t.files").count() == len({partition for _, partition, _ in theirs})
    check()


def test_time_agrees_with_pyiceberg(nilas):
    kind = BY_NAME["time"]
    want = load(nilas, kind, *kind.transforms)
    nilas.run("compact", "db.t")
    table = nilas.table("db.t")
    bucket = table.spec().fields[1].transform.transform(table.schema().find_type("v"))
    values = exact_values(edges(kind)["v"])
    files = [task.file for task in table.scan().plan_files()]
    found = {checks.read_file(local(f.file_path))["id"][0].as_py(): (f.partition[0], f.partition[1]) for f in files}
    assert found == {row: (v, bucket(v)) for row, v in enumerate(values)}
    assert_same_rows(table.scan().to_arrow(), want, "PyIceberg")
    for row, value in enumerate(values[1:], 1):
        assert table.scan(ice.EqualTo("v", value)).to_arrow()["id"].to_pylist() == [row, row]


def test_field_names_are_escaped_as_spark_does(nilas, spark):
    rows = pa.table({"id": [0, 1], "data#1 /é": ["a b", "x/../y"]})
    nilas.ingest("db.t", rows, "--partition-by", '"data#1 /é"')
    spark.sql("CREATE TABLE db.twin USING iceberg PARTITIONED BY (`data#1 /é`) AS SELECT * FROM db.t")
    checks.assert_table_holds(nilas, spark, "db.t", rows)
    assert partitions(spark, "db.t") == partitions(spark, "db.twin")


def test_a_partition_value_that_java_cannot_write_is_refused(nilas):
    nilas.run("create", "db.t", "--schema", "price decimal(9,2)", "--partition-by", "truncate(50, price)")
    assert "price" in nilas.run("ingest", "db.t", "-", stdin="price\n-9999999.99\n", code=1).stderr
    assert nilas.table("db.t").current_snapshot() is None
