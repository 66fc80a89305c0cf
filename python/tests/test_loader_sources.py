"""A loader over another library's rows."""

import random

import datafusion
import duckdb
import pyarrow as pa
import pytest

import ferrosql as fs
import ferrosql.datafusion
import ferrosql.duckdb
from support.datasets import blob, numbered, write, write_sparse
from support.processes import needs_proc, run_watching_memory
from support.queries import measure

ROWS = 500


def served(loader, name):
    return [value for batch in loader for value in (batch[name] if name == "image" else batch[name].tolist())]


def arrow_stream(table):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(64))


SOURCES = {
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "datafusion": lambda table: datafusion.SessionContext().from_arrow(table),
    "stream": arrow_stream,
}


@pytest.mark.parametrize("source", SOURCES)
def test_real_bytes_are_shuffled_like_any_rows(source):
    table = pa.table({"image": [blob(i) for i in range(ROWS)], "id": range(ROWS)})
    assert served(fs.Loader(SOURCES[source](table), 50), "id") == list(range(ROWS))
    loader = fs.Loader(SOURCES[source](table), 50, shuffle=True)
    own = fs.Loader(table, 50, shuffle=True)
    for _ in range(2):
        assert served(loader, "image") == [blob(i) for i in served(own, "id")]


@pytest.mark.parametrize("source", SOURCES)
def test_references_stay_lazy(source):
    write("data", numbered(ROWS))
    references = fs.sql("SELECT image FROM read_ferroload('data', refs => true)").to_arrow()
    with measure() as read:
        loader = fs.Loader(SOURCES[source](references), 50)
    assert read.blobs == 0
    assert served(loader, "image") == [blob(i) for i in range(ROWS)]


def test_a_duckdb_relation_of_a_dataset_gives_the_batches_of_our_own_sql():
    write("data", numbered(ROWS))
    text = "SELECT image, label FROM read_ferroload('data', refs => true) WHERE label <> 1"
    with measure() as read:
        loader = fs.Loader(ferrosql.duckdb.connect().sql(text), 50, shuffle=True)
    assert read.blobs == 0
    images = served(loader, "image")
    assert images == served(fs.Loader(text, 50, shuffle=True), "image")
    assert sorted(images) == sorted(blob(i) for i in range(ROWS) if i % 3 != 1)


def test_a_datafusion_frame_of_a_dataset_comes_in_the_datasets_order():
    fs.write(pa.table({"image": [b"%d" % i for i in range(150_000)]}), "data")
    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(4))
    context.register_table("t", ferrosql.datafusion.table("data", refs=True))
    frame = context.sql("SELECT sample_id + 0 AS id, image FROM t WHERE sample_id % 100 = 0")
    assert served(fs.Loader(frame, 100), "image") == [b"%d" % i for i in range(0, 150_000, 100)]


@pytest.mark.parametrize("engine", ["duckdb", "datafusion"])
def test_groups_get_one_order_and_a_stated_order_is_kept(engine):
    def load(text, seed):
        table = pa.table({"k": random.Random(seed).sample(range(ROWS), ROWS)})
        if engine == "duckdb":
            context = duckdb.connect()
            context.register("t", table)
        else:
            context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(2 + seed))
            context.from_arrow(table, "t")
        return served(fs.Loader(context.sql(text), 64), "k")

    for seed in range(3):
        assert load("SELECT k, count(*) AS n FROM t GROUP BY k", seed) == list(range(ROWS))
        assert load("SELECT k, count(*) AS n FROM t GROUP BY k ORDER BY k DESC", seed) == list(range(ROWS))[::-1]


@needs_proc
def test_more_real_bytes_than_the_memory_limit_are_spilled():
    sizes = [2**20] * 1400
    write_sparse("data", sizes)
    script = """
        import pyarrow

        stream = pyarrow.RecordBatchReader.from_stream(fs.sql("SELECT image FROM 'data'"))
        loader = fs.Loader(stream, 20, shuffle=True, output="numpy")
        ids = [int.from_bytes(image[-8:], "little") for batch in loader for image in batch["image"]]
        print(sorted(ids) == list(range(1400)), max(ids[:20]) - min(ids[:20]) > 700)
    """
    output, peak = run_watching_memory(script)
    assert output == "True True"
    assert peak < 10**9
