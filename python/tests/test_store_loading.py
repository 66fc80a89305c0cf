"""Conformance: a loader gives the same batches from every store."""

import itertools
import json
import pickle

import pyarrow as pa
import pytest

import ferrosql as fs
from support.pictures import encode, photo
from support.processes import run
from support.queries import quoted
from support.remote import KB, epoch, loader, noise, plain, publish
from support.stores import ALL, on

pytestmark = on(*ALL)


@pytest.fixture
def url(store):
    """Blobs on both sides of the size from which they are read by range."""
    return publish(store, noise(70, 2 * KB), noise(12, 40 * KB, 70), noise(30, 100, 82))


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_two_epochs_are_as_on_disk(url, shuffle):
    ours, local = (loader(root, 16, shuffle=shuffle, seed=3) for root in (url, "data"))
    assert len(ours) == len(local)
    for _ in range(2):
        assert epoch(ours) == epoch(local)


def test_crops_and_layers_are_as_on_disk(store):
    fs.write(pa.table({"image": [encode(photo(96, 64, seed)) for seed in range(6)]}), "data")
    fs.write("SELECT sample_id, basename, image AS copy FROM 'data'", "data", layer="copies")
    decode = {"image": fs.Image(16, crop="random", flip=True), "copy": fs.Image(8)}
    roots = (store.upload(), "data")
    ours, local = (loader(root, 4, columns="image, copy", decode=decode, shuffle=True) for root in roots)
    assert epoch(ours) == epoch(local)


def test_resuming_gives_the_remaining_rows(url):
    expected, first = epoch(loader("data", 16, shuffle=True)), loader(url, 16, shuffle=True)
    assert epoch(itertools.islice(first, 3)) == expected[:3]
    second = loader(url, 16, shuffle=True)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert epoch(second) == expected[3:]


def test_ranks_are_as_on_disk(url):
    for rank in range(2):
        ours, local = (loader(root, 16, shuffle=True, rank=rank, world_size=2) for root in (url, "data"))
        assert epoch(ours) == epoch(local)


def test_the_map_style_twin(url):
    ours, local = (fs.Dataset(f"SELECT image FROM {quoted(root)}", output="numpy") for root in (url, "data"))
    ours = pickle.loads(pickle.dumps(ours))
    assert len(ours) == len(local)
    assert [plain(ours[i]) for i in (111, 0, 75)] == [plain(local[i]) for i in (111, 0, 75)]


def test_parent_and_child_both_go_on_after_a_fork(url, no_cache):
    script = """
        import os
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)

        def load(root):
            return fs.Loader(f"SELECT image FROM '{root}' WHERE sample_id % 4 = 0", 8, shuffle=True, output="numpy")

        def first_epoch(loader):
            loader.set_epoch(0)
            return [batch["image"] for batch in loader]

        expected, loader = first_epoch(load("data")), load(sys.argv[1])
        # So that there are open connections to inherit.
        assert first_epoch(loader) == expected
        child = os.fork()
        is_right = first_epoch(loader) == expected
        if child == 0:
            os._exit(0 if is_right else 1)
        print(is_right, os.waitpid(child, 0)[1], first_epoch(loader) == expected)
    """
    assert run(script, url) == "True 0 True"
