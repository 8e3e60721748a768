"""Pages that Nilas compresses without zstd's library, read by other decoders."""

from pathlib import Path
from random import Random

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop.harness.rows import assert_same_rows


def test_ids_of_one_length(nilas, spark, duck):
    rng, rows = Random(1), 5000
    columns = {"n": list(range(rows)), "bytes": [rng.randbytes(20) for _ in range(rows)]}
    for length in 8, 15, 16, 23, 24, 31, 32, 36, 47, 48, 63, 64, 127, 128, 255, 256:
        ids = [rng.randbytes(length).hex()[:length] for _ in range(rows)]
        columns[f"id{length}"] = [None if length % 2 and i % 9 == 0 else id for i, id in enumerate(ids)]
    want = pa.table(columns)
    nilas.ingest("db.ids", want)
    [file] = nilas.data_files("db.ids")

    assert_same_rows(pq.read_table(file), want, "pyarrow")
    assert_same_rows(duck.read_parquet(file).to_arrow_table(), want, "DuckDB")
    assert_same_rows(spark.table("db.ids").toArrow(), want, "Spark")
    chunks = pq.read_metadata(file).row_group(0)
    sizes = {chunks.column(i).path_in_schema: chunks.column(i).total_compressed_size for i in range(len(columns))}
    assert sizes["id32"] < 16.6 * rows


@pytest.mark.parametrize("own", range(1, 6))
def test_longs_whose_high_bytes_agree(own, nilas, spark, duck):
    rng = Random(own)
    high = rng.randrange(-(2**63), 2**63) >> 8 * own << 8 * own
    # The first values are distinct, so the chunk gives up its dictionary however few bytes the later ones have.
    values = [high ^ rng.getrandbits(bits) for bits in (40, 8 * own) for _ in range(60_000)]
    want = pa.table({"full": values, "gaps": [None if rng.random() < 0.1 else value for value in values]})
    nilas.ingest("db.longs", want)
    [file] = nilas.data_files("db.longs")

    # Each chunk has a block of like sequences: so many literals, the last offset again, and the rest of a long.
    data, chunks = Path(file).read_bytes(), pq.read_metadata(file).row_group(0)
    for chunk in chunks.column(0), chunks.column(1):
        stored = data[chunk.data_page_offset :][: chunk.total_compressed_size]
        assert bytes([0x54, own, 0, 8 - own - 3, 1]) in stored, chunk.path_in_schema

    assert_same_rows(pq.read_table(file), want, "pyarrow")
    assert_same_rows(duck.read_parquet(file).to_arrow_table(), want, "DuckDB")
    assert_same_rows(pl.read_parquet(file).to_arrow(), want, "Polars")
    assert_same_rows(spark.table("db.longs").toArrow(), want, "Spark")
