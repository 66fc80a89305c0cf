"""Layers larger than memory should be: their size does not show in the writer's."""

import shutil

import pytest

import ferrosql as fs
from support.datasets import write_sparse
from support.processes import needs_proc, run_watching_memory
from support.queries import column, rows
from support.writing import keyed

pytestmark = needs_proc

LIMIT = 10**9
LARGE_BLOBS = [4 * 2**20] * 280


@pytest.fixture(autouse=True)
def _free_the_disk(_work_in_tmp_path):
    yield
    shutil.rmtree("data", ignore_errors=True)


def test_an_unsorted_layer_of_values():
    count = 200_000
    fs.write(keyed(range(count)), "data")
    script = """
        import numpy as np, pyarrow as pa, pyarrow.compute as pc

        def batch(ids):
            text = pa.array(ids).cast(pa.string())
            essay = pc.binary_repeat(pc.utf8_lpad(text, 10, "."), 600)
            return pa.record_batch([ids, pc.binary_join_element_wise("s", text, ""), essay], schema=schema)

        schema = pa.schema({"sample_id": pa.int64(), "basename": pa.string(), "essay": pa.string()})
        pieces = np.array_split(np.random.default_rng(0).permutation(int(sys.argv[1])), 200)
        fs.write(pa.RecordBatchReader.from_batches(schema, map(batch, pieces)), "data", layer="essays")
    """
    _, peak = run_watching_memory(script, count)
    assert peak < LIMIT
    assert rows("SELECT name, rows FROM ferroload_layers('data')") == [("essays", count)]
    for i in (0, 77_777, count - 1):
        assert column(f"SELECT essay FROM 'data' WHERE sample_id = {i}") == [f"{i:.>10}" * 600]


@pytest.mark.parametrize(
    "script",
    [
        """fs.write("SELECT sample_id, basename, image AS twin FROM 'data' ORDER BY random()", "data", layer="two")""",
        """fs.add_layer("data", "twins", lambda batch: {"twin": batch["image"]}, batch_size=4, output="numpy")""",
    ],
    ids=["unsorted query", "function"],
)
def test_a_layer_of_blobs(script):
    write_sparse("data", LARGE_BLOBS)
    _, peak = run_watching_memory(script)
    assert peak < LIMIT
    assert column("SELECT twin_len FROM 'data'") == LARGE_BLOBS
    assert column("SELECT twin = image FROM 'data' WHERE sample_id IN (0, 141, 279)") == [True] * 3
