"""Pages that Nilas compresses without zstd's library, read by three other decoders."""

from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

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
