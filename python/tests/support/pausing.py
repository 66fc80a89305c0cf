"""Writes that stop halfway, so that something else can happen meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

import ferrosql as fs
from support.processes import PATIENCE_SECONDS, expect_line, start, wait_for
from support.writing import files

LARGE_ROWS = 41
_LARGE_WRITER = f"""
    import pyarrow as pa

    batch = pa.record_batch({{"image": [b"large" * 200_000]}})

    def batches():
        yield from [batch] * {LARGE_ROWS - 1}
        print("paused")
        sys.stdin.readline()
        yield batch

    source = pa.RecordBatchReader.from_batches(batch.schema, batches())
    print(fs.write(source, "data", mode=sys.argv[1], commit_id="large"))
"""


@contextmanager
def paused_write(source, root="data", **options):
    """Starts writing a table in a thread. Yields a function that lets it end, and gives its result."""
    has_begun, may_end = threading.Event(), threading.Event()

    def batches():
        yield from source.to_batches()
        has_begun.set()
        may_end.wait(PATIENCE_SECONDS)

    def finish():
        may_end.set()
        return write.result()

    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(fs.write, pa.RecordBatchReader.from_batches(source.schema, batches()), root, **options)
        write.add_done_callback(lambda _: has_begun.set())
        try:
            has_begun.wait(PATIENCE_SECONDS)
            assert not write.done(), write.result()
            yield finish
        finally:
            may_end.set()


@contextmanager
def large_writer(mode):
    """Yields a process that has put part of a shard into `data`, and goes on when it is given a line."""
    before = files()
    with start(_LARGE_WRITER, mode) as process:
        expect_line(process, "paused")
        wait_for(lambda: any(size and name not in before for name, size in files().items()))
        yield process


def resume(process):
    process.stdin.write("\n")
    process.stdin.flush()
