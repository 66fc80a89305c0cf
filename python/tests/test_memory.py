"""Blobs stream: memory does not grow with the size of the result."""

import shutil

import ferroload
import pytest

from support.datasets import write_sparse
from support.processes import needs_proc, run_watching_memory

pytestmark = needs_proc

MIB = 2**20
LIMIT = 10**9

# Past the 2 GiB at which 32-bit offsets overflow, in fewer rows than one batch of the index.
MANY = [4 * MIB] * 600
ONE_HUGE = [1000] * 50 + [300 * 10**6] + [1000] * 50

STREAM = """
    count = total = 0
    for batch in fs.sql(sys.argv[1]).to_batches():
        for sample_id, image in zip(batch["sample_id"].to_pylist(), batch["image"]):
            view = memoryview(image.as_buffer())
            assert bytes(view[:8]) == bytes(view[-8:]) == sample_id.to_bytes(8, "little")
            count, total = count + 1, total + len(view)
    print(count, total)
"""


@pytest.mark.parametrize(
    ("sizes", "clause"),
    [
        pytest.param(MANY, "", id="scan"),
        pytest.param(MANY, "WHERE image <> X'00'", id="filter on the bytes"),
        pytest.param(MANY, "ORDER BY random()", id="sort"),
        pytest.param(ONE_HUGE, "", id="one huge blob"),
    ],
)
def test_queries(sizes, clause):
    write_sparse("data", sizes)
    output, peak = run_watching_memory(STREAM, f"SELECT sample_id, image FROM 'data' {clause}")
    assert output == f"{len(sizes)} {sum(sizes)}"
    assert peak < LIMIT


def test_a_loader_waits_for_a_slow_consumer():
    write_sparse("data", MANY)
    script = """
        import time

        total = 0
        for batch in fs.Loader("SELECT image FROM 'data'", batch_size=4, shuffle=True, output="numpy"):
            if total == 0:
                time.sleep(2)
            total += sum(map(len, batch["image"]))
        print(total)
    """
    output, peak = run_watching_memory(script)
    assert output == str(sum(MANY))
    assert peak < LIMIT


def test_a_write_larger_than_the_limit():
    sizes = MANY[:300]
    write_sparse("data", sizes)
    try:
        _, peak = run_watching_memory("fs.write(\"SELECT * FROM 'data'\", 'copy')")
        copy = ferroload.Dataset.open("copy")
        assert [copy.read(i)[-8:] for i in range(len(copy))] == [i.to_bytes(8, "little") for i in range(len(sizes))]
    finally:
        shutil.rmtree("copy", ignore_errors=True)
    assert peak < LIMIT
