"""Tables and Parquet files that other people wrote read as their authors say."""

import json
import shutil
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop.harness import paths
from interop.harness.rows import assert_same_rows

CASES = json.loads((paths.public_data() / "tables/cases.json").read_text())
FILES = sorted(file.name for file in (paths.public_data() / "parquet").glob("*.parquet"))
# PyIceberg 0.11.1, which made the expected rows, took a partition value of false or zero for null. The
# manifests, the directories' names and later versions of PyIceberg all have the value.
MISTAKEN_FOR_NULL = {"partition_bool": False, "partition_decimal_bigint": Decimal(0)}


@pytest.mark.parametrize("name", CASES)
def test_table_of_another_engine(nilas, testdata, name):
    # The tables' locations are relative to the working directory.
    shutil.copytree(testdata / "tables/data", nilas.directory / "data")
    metadata, want = CASES[name]["metadata"], pq.read_table(testdata / f"tables/expected/{name}.parquet")
    if name in MISTAKEN_FOR_NULL:
        want = want.set_column(0, "partition_col", want["partition_col"].fill_null(MISTAKEN_FOR_NULL[name]))

    assert_same_rows(nilas.scan(metadata), want)
    assert nilas.run("scan", metadata, "--count").stdout == f"{CASES[name]['rows']}\n"
    last = want.column_names[-1]
    assert_same_rows(nilas.scan(metadata, "--select", f'"{last}"'), want.select([last]))
    assert_same_rows(nilas.scan(metadata, "--where", f'"{last}" IS NULL'), want.filter(want[last].is_null()))

    parts = [
        nilas.run("scan", "--split", "-", "--output-format", "arrow", stdin=json.dumps(split)).output
        for split in nilas.json("splits", metadata, "--split-size", "300")["splits"]
    ]
    assert_same_rows(pa.concat_tables(pa.ipc.open_stream(part).read_all() for part in parts), want)


def widened(kind):
    """Returns a type as Nilas reads it from a plain file: half floats as floats, and every field optional."""
    if pa.types.is_struct(kind):
        return pa.struct((field.name, widened(field.type)) for field in kind)
    if pa.types.is_list(kind):
        return pa.list_(widened(kind.value_type))
    return pa.float32() if kind == pa.float16() else kind


@pytest.mark.parametrize("name", FILES)
def test_parquet_file_of_another_writer(nilas, testdata, name):
    file = testdata / "parquet" / name
    want = pq.ParquetFile(file).read()
    want = want.cast(pa.schema((field.name, widened(field.type)) for field in want.schema))
    assert_same_rows(nilas.scan(file), want, ordered=True)
    assert nilas.run("scan", file, "--count").stdout == f"{want.num_rows}\n"
