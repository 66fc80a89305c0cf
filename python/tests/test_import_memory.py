"""Importing and exporting stream: memory does not grow with the blobs."""

import gzip
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.datasets import write_sparse
from support.processes import needs_proc, run_watching_memory

pytestmark = needs_proc

SIZE, COUNT = 2 << 20, 550
# Half of what passes through.
LIMIT = SIZE * COUNT // 2

FILTERED = """
    session = fs.Session()
    session.register("source", getattr(fs, sys.argv[1])(sys.argv[2]))
    batches = session.sql("SELECT image FROM source WHERE basename <> 'none'").to_batches()
    print(sum(len(image.as_buffer()) for batch in batches for image in batch["image"]))
"""


def assert_streams(reader, path):
    # At its usual size, a full cache of pages would alone take half of the limit.
    output, peak = run_watching_memory(FILTERED, reader, path, env={"FERROSQL_PAGE_CACHE_SIZE": "64MB"})
    assert output == str(SIZE * COUNT)
    assert peak < LIMIT


def test_a_compressed_tar():
    # A gzip file may be several streams end to end, which spares packing the same bytes again.
    body = gzip.compress(os.urandom(SIZE // 100) + bytes(SIZE - SIZE // 100))
    with open("a.tgz", "wb") as file:
        for number in range(COUNT):
            header = tarfile.TarInfo(f"{number}.jpg")
            header.size = SIZE
            file.write(gzip.compress(header.tobuf()) + body)
        file.write(gzip.compress(bytes(1024)))
    assert_streams("read_webdataset", "a.tgz")


def test_parquet():
    table = pa.table({"image": [{"bytes": bytes([i]) * SIZE, "path": "a.jpg"} for i in range(10)]})
    with pq.ParquetWriter("a.parquet", table.schema, compression="zstd") as writer:
        for _ in range(COUNT // 10):
            writer.write_table(table)
    assert_streams("read_huggingface", "a.parquet")


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_export(kind):
    write_sparse("data", [SIZE] * COUNT)
    try:
        _, peak = run_watching_memory(f"fs.sql(\"COPY (SELECT image FROM 'data') TO 'out.{kind}'\")")
        if kind == "arrow":
            batches = pa.ipc.open_file(pa.memory_map("out.arrow")).read_all().to_batches()
        else:
            batches = pq.ParquetFile("out.parquet").iter_batches(8)
        ends = [bytes(memoryview(image.as_buffer())[-8:]) for batch in batches for image in batch["image"]]
    finally:
        os.remove(f"out.{kind}")
    assert ends == [number.to_bytes(8, "little") for number in range(COUNT)]
    assert peak < LIMIT
