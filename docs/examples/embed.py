"""A program for `nilas backfill --exec`: answers each text of the selected column with a vector `emb`.

It hashes words into 64 numbers, so texts that share words come out close. A real model goes in `embed`.
"""

import math
import re
import sys
import zlib

import pyarrow as pa

SIZE = 64
ANSWER = pa.schema({"emb": pa.list_(pa.float32(), SIZE)})


def embed(text: str) -> list[float]:
    counts = [0.0] * SIZE
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % SIZE] += 1
    length = math.hypot(*counts) or 1
    return [count / length for count in counts]


def main() -> None:
    with pa.ipc.new_stream(sys.stdout.buffer, ANSWER) as answers:
        for batch in pa.ipc.open_stream(sys.stdin.buffer):
            (texts,) = batch.columns
            vectors = [None if text is None else embed(text) for text in texts.to_pylist()]
            answers.write_batch(pa.record_batch({"emb": vectors}, ANSWER))
            # Nilas sends the next batch only when it has this answer.
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
