"""Ranks that are given their place, and so never talk to each other."""

import random

import duckdb
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import numbered, write, write_parts
from support.loading import first, ids, ids_by_batch, resumed, saved
from support.pictures import encode, photo

ALL = "SELECT sample_id FROM 'data'"


def ranks(source, world_size, batch_size=8, **options):
    options = {"shuffle": True, "output": "numpy", "threads": 1} | options
    return [fs.Loader(source, batch_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


@pytest.fixture
def data():
    write_parts("data", [numbered(150, start) for start in (0, 150)])


@pytest.mark.parametrize("world_size", [2, 3, 8])
def test_a_filtered_query_is_served_once_in_equal_batch_counts(data, world_size):
    loaders = ranks(ALL + " WHERE label = 1 AND sample_id < 290", world_size)
    served = [ids_by_batch(loader) for loader in loaders]
    assert {len(batches) for batches in served} == {len(loader) for loader in loaders} == {-(-97 // (8 * world_size))}
    assert all(batch for batches in served for batch in batches)
    assert sorted(row for batches in served for batch in batches for row in batch) == list(range(1, 290, 3))
    assert [loader.stats().repeated for loader in loaders] == [0] * world_size


@pytest.mark.parametrize(("rows", "batch_size", "repeated"), [(2, 4, [0, 0, 1]), (7, 1, [0, 1, 1]), (7, 2, [0, 0, 0])])
def test_a_row_repeats_only_where_a_batch_would_be_empty(rows, batch_size, repeated):
    loaders = ranks(pa.table({"sample_id": range(rows)}), 3, batch_size)
    served = [row for loader in loaders for row in ids(loader)]
    assert (set(served), len(served)) == (set(range(rows)), rows + sum(repeated))
    assert [loader.stats().repeated for loader in loaders] == repeated


def test_order_over_row_counts_batch_sizes_ranks_and_resume_points():
    rng = random.Random(1)
    for _ in range(60):
        table, seed = pa.table({"sample_id": range(rng.randint(1, 90))}), rng.randrange(100)
        expected = ids(ranks(table, 1, seed=seed)[0])
        served, state = [], None
        while not state or state["position"] < len(expected):
            loaders = ranks(table, rng.randint(1, 4), rng.randint(1, 6), seed=seed)
            count = rng.randint(1, 5)
            taken = [ids_by_batch(first(resumed(each, state) if state else each, count)) for each in loaders]
            for step in zip(*taken, strict=True):
                served += [batch[turn] for turn in range(6) for batch in step if turn < len(batch)]
            state = saved(loaders[0])
            assert all(saved(loader) == state for loader in loaders)
        assert served[: len(expected)] == expected
        assert len(served) - len(expected) == sum(loader.stats().repeated for loader in loaders)


def test_drop_last_leaves_only_full_steps(data):
    served = [ids_by_batch(loader) for loader in ranks(ALL, 3, 16, drop_last=True)]
    assert [[len(batch) for batch in batches] for batches in served] == [[16] * 6] * 3
    assert len({row for batches in served for batch in batches for row in batch}) == 288
    with pytest.raises(fs.ArgumentError, match="drop_last leaves no batch"):
        ranks(ALL, 3, 101, drop_last=True)


def test_a_row_gets_the_same_augmentation_on_any_number_of_ranks():
    write("data", [{"image": encode(photo(60, 40))}] * 12)

    def pixels(world_size):
        decode = {"image": fs.Image(8, crop="random", flip=True)}
        batches = [
            b for loader in ranks("SELECT sample_id, image FROM 'data'", world_size, 2, decode=decode) for b in loader
        ]
        return dict(zip(ids(batches), ids(batches, "image"), strict=True))

    assert pixels(1) == pixels(3)


UNION = "(SELECT * FROM 'data' WHERE sample_id < 150 UNION ALL SELECT * FROM 'data' WHERE sample_id >= 150)"


@pytest.mark.parametrize(
    "text",
    [
        ALL + " ORDER BY label LIMIT 40",
        ALL + " LIMIT 40",
        ALL + " ORDER BY random() LIMIT 40",
        ALL + " WHERE random() < 0.5 LIMIT 40",
        f"SELECT sample_id FROM {UNION} ORDER BY random() LIMIT 40",
        "SELECT sample_id % 40 AS sample_id, avg(sqrt(sample_id)) AS mean FROM 'data' GROUP BY 1",
        "SELECT min(sample_id) AS sample_id FROM 'data' GROUP BY sample_id % 100 LIMIT 40",
        f"SELECT DISTINCT sample_id FROM {UNION} LIMIT 40",
        "SELECT a.sample_id FROM 'data' a JOIN 'data' b ON a.basename = b.basename ORDER BY random() LIMIT 40",
        ALL + " QUALIFY row_number() OVER (PARTITION BY sample_id % 4 ORDER BY random()) <= 10",
    ],
)
def test_ranks_agree_on_the_rows(data, text):
    queries = [fs.Session(threads=threads).sql(text) for threads in (1, 2, 4, 7)]
    loaders = [fs.Loader(query, 5, rank=rank, world_size=4, output="numpy") for rank, query in enumerate(queries)]
    assert len({loader.state_dict()["fingerprint"] for loader in loaders}) == 1
    assert len({row for loader in loaders for row in ids(loader)}) == 40


def test_the_seed_decides_the_querys_random(data):
    def draws(seed):
        (batch,) = fs.Loader("SELECT random() AS a, random() AS b FROM 'data'", 300, seed=seed, output="numpy")
        return [*batch["a"], *batch["b"]]

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 1200
    assert 0 <= min(draws(1)) < 0.02 and 0.98 < max(draws(1)) < 1


@pytest.mark.parametrize(
    "source",
    [
        lambda: ALL + " ORDER BY uuid() LIMIT 9",
        lambda: duckdb.sql("FROM range(50) ORDER BY random() LIMIT 9"),
        lambda: duckdb.sql("FROM range(50) USING SAMPLE 9"),
        lambda: duckdb.sql("SELECT range % 20 AS k FROM range(50) GROUP BY 1 LIMIT 9"),
    ],
    ids=["uuid", "duckdb random", "duckdb sample", "duckdb limit"],
)
def test_rows_that_no_seed_can_fix_are_refused(data, source):
    assert len(fs.Loader(source(), output="numpy")) == 9
    with pytest.raises(fs.ArgumentError, match="would not agree"):
        fs.Loader(source(), rank=0, world_size=2, output="numpy")


def test_skipping_keeps_batch_counts_equal():
    good = encode(photo(8, 8), "PNG")
    write("data", [{"image": good if i % 2 and i > 4 else b"broken"} for i in range(16)])
    loaders = ranks("FROM 'data'", 2, 2, shuffle=False, on_error="skip", decode={"image": fs.Image(4)})
    even, odd = (ids_by_batch(loader) for loader in loaders)
    assert odd[1:] == [[5, 7], [9, 11], [13, 15]]
    assert [len(batch) for batch in [*even, odd[0]]] == [1] * 5
    assert {row for (row,) in [*even, odd[0]]} <= set(range(5, 16, 2))
    assert [(loader.stats().skipped, loader.stats().repeated) for loader in loaders] == [(8, 4), (2, 1)]
    with pytest.raises(fs.DecodeError, match="no row could be loaded"):
        list(ranks("FROM 'data' LIMIT 4", 2, on_error="skip", decode={"image": fs.Image(4)})[0])


def test_ranks_on_a_host_share_its_cores(data, monkeypatch):
    cores = fs.Loader(ALL, output="numpy").stats().threads
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert fs.Loader(ALL, rank=0, world_size=4, output="numpy").stats().threads == -(-cores // 2)
    assert fs.Loader(ALL, rank=0, world_size=1, output="numpy").stats().threads == cores


@pytest.mark.parametrize(
    "options", [{"rank": 0}, {"world_size": 2}, {"rank": 2, "world_size": 2}, {"rank": 0, "world_size": 0}], ids=str
)
def test_bad_ranks(data, options):
    with pytest.raises(fs.ArgumentError, match=r"rank|world_size"):
        fs.Loader(ALL, output="numpy", **options)
