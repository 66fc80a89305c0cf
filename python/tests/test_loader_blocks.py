"""`shuffle="blocks"`: an honest order that takes few requests."""

import itertools
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import ferrosql as fs
from support.queries import quoted
from support.remote import KB, epoch, ids, loader, noise
from support.writing import raises

CLASSES, PER_CLASS = 8, 1500
ROWS = CLASSES * PER_CLASS


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Rows sorted by class, with two classes to a shard."""
    root = tmp_path_factory.mktemp("sorted") / "data"
    for start in range(0, ROWS, 2 * PER_CLASS):
        labels = pa.array([i // PER_CLASS for i in range(start, start + 2 * PER_CLASS)])
        part = noise(2 * PER_CLASS, 2 * KB, start).set_column(2, "label", labels)
        fs.write(part, root, mode="append" if start else "create")
    return root


def blocks(root, batch_size=128, **options):
    return loader(root, batch_size, shuffle="blocks", **options)


def resumed(root, state, **options):
    batches = blocks(root, **options)
    batches.load_state_dict(json.loads(json.dumps(state)))
    return batches


def test_each_row_comes_once_in_an_order_of_the_seed_and_the_epoch(root):
    batches = blocks(root)
    first, second, other = ids(batches), ids(batches), ids(blocks(root, seed=1))
    assert sorted(first) == sorted(second) == sorted(other) == list(range(ROWS))
    for order in (second, other):
        assert len(set(first[:128]) & set(order[:128])) < 32
    assert ids(blocks(root, 50, threads=1)) == first
    batches.set_epoch(1)
    assert ids(batches) == second


def test_blobs_stay_with_their_rows(root):
    stored = fs.sql(f"SELECT image FROM {quoted(root)}").to_arrow()["image"].to_pylist()
    for batch in blocks(root):
        assert batch["image"] == [stored[i] for i in batch["sample_id"]]


@pytest.mark.parametrize("seed", range(5))
def test_classes_mix_from_the_first_batch(root, seed):
    batches = epoch(blocks(root, columns="sample_id, image, label", seed=seed))
    first = Counter(batches[0]["label"])
    assert len(first) >= CLASSES // 2
    assert max(first.values()) <= 64
    assert np.mean([len(set(batch["label"])) for batch in batches]) >= CLASSES * 0.75
    assert np.mean(np.abs(np.diff(ids(batches))) == 1) < 0.02


@pytest.mark.parametrize("where", ["sample_id = 7", "sample_id % 97 = 0", "label IN (1, 6)"])
def test_any_selection(root, where):
    query = fs.sql(f"SELECT sample_id, image FROM {quoted(root)} WHERE {where} ORDER BY basename")
    served = ids(fs.Loader(query, 64, shuffle="blocks", output="numpy"))
    assert sorted(served) == sorted(query.to_arrow()["sample_id"].to_pylist())


def test_rows_without_blobs():
    served = ids(fs.Loader(pa.table({"sample_id": range(1000)}), 64, shuffle="blocks", output="numpy"))
    assert served != sorted(served) == list(range(1000))


@pytest.mark.parametrize("taken", [1, 37, ROWS // 128])
def test_resuming_is_exact(root, taken):
    whole, first = blocks(root), blocks(root)
    expected, following = ids(whole), ids(whole)
    before = ids(itertools.islice(first, taken))
    second = resumed(root, first.state_dict())
    assert before + ids(second) == expected
    assert ids(second) == following


def test_a_state_of_the_other_shuffle_is_refused(root):
    uniform = loader(root, 128, shuffle=True)
    next(iter(uniform))
    with raises(fs.ArgumentError, "shuffle"):
        ids(resumed(root, uniform.state_dict()))


@pytest.mark.parametrize("world_size", [2, 3])
def test_ranks_share_the_rows_and_can_resume_as_one(root, world_size):
    ranks = [blocks(root, rank=rank, world_size=world_size) for rank in range(world_size)]
    shares = [epoch(rank) for rank in ranks]
    assert len({len(share) for share in shares}) == 1
    assert sorted(ids(itertools.chain(*shares))) == list(range(ROWS))
    before = [i for rank in ranks for i in ids(itertools.islice(rank, 5))]
    assert sorted(before + ids(resumed(root, ranks[0].state_dict()))) == list(range(ROWS))


@pytest.mark.parametrize("cache_size", [0, "4MB"])
def test_data_larger_than_the_cache_takes_few_requests_and_moves_once(root, store, cache_size):
    url = store.upload(root)
    assert epoch(blocks(url, session=fs.Session(cache_size=cache_size))) == epoch(blocks(root))
    assert len(store.proxy.log) <= ROWS / 25
    assert store.proxy.received() <= 1.2 * sum(store.files().values())


@pytest.mark.parametrize("world_size", [2, 3])
def test_ranks_on_separate_hosts_move_the_data_once_between_them(root, store, no_cache, world_size):
    url = store.upload(root)
    served = [ids(blocks(url, rank=rank, world_size=world_size)) for rank in range(world_size)]
    assert sorted(itertools.chain(*served)) == list(range(ROWS))
    assert len(store.proxy.log) <= ROWS / 20
    assert store.proxy.received(r"\.tar") <= 1.2 * sum(store.files().values())
