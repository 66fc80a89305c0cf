"""A loader inside `DataLoader` and torchdata's `StatefulDataLoader`."""

import os
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.loading import first, ids, resumed, saved
from support.pictures import encode, photo
from support.processes import needs_proc, run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::RuntimeWarning")


@pytest.fixture
def data():
    write("data", numbered(50))


def loader(source="SELECT sample_id, image FROM 'data'", **options):
    return fs.Loader(source, **{"batch_size": 4, "shuffle": True} | options)


def wrapped(inner, kind=DataLoader, workers=2, start="fork", **options):
    options |= {"multiprocessing_context": start, "timeout": 120} if workers else {}
    return kind(inner, batch_size=None, num_workers=workers, **options)


def epochs(count, **options):
    alone = loader(**options)
    return [ids(alone) for _ in range(count)]


@pytest.mark.parametrize(("start", "persistent"), [("fork", False), ("fork", True), ("spawn", False), ("spawn", True)])
def test_workers_give_the_epochs_that_the_loader_gives_alone(data, start, persistent):
    assert fs.sql("FROM 'data'").to_arrow().num_rows == 50
    text = "SELECT sample_id, image, md5(image) AS digest FROM 'data'" if persistent else "FROM 'data'"
    inner, expected = loader(text), epochs(3)
    outer = wrapped(inner, start=start, persistent_workers=persistent)
    for epoch in expected[:2]:
        # Reseeding gives the workers of every pass the same seed.
        torch.manual_seed(0)
        batches = list(outer)
        assert ids(batches) == epoch
        assert [image for batch in batches for image in batch["image"]] == [blob(i) for i in epoch]
    assert ids(inner) == expected[2]
    assert (inner.stats().rows, inner.stats().batches) == (150, 39)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_share_the_counter_with_their_parent(data, persistent):
    inner, expected = loader(), epochs(7)
    outer = wrapped(inner, workers=3, persistent_workers=persistent)
    assert [ids(first(outer, 1)), ids(first(outer, 1)), ids(outer)] == [expected[0][:4], expected[1][:4], expected[2]]
    with pytest.raises(fs.Error, match="StatefulDataLoader"):
        inner.state_dict()
    inner.set_epoch(5)
    assert ids(outer) == expected[5]
    assert ids(first(inner, 3)) == expected[6][:12]
    inner.load_state_dict(saved(inner))
    assert ids(outer) == expected[6][12:]


def test_workers_of_several_ranks_and_more_workers_than_batches(data):
    served = [ids(wrapped(loader(batch_size=16, rank=rank, world_size=3), workers=3)) for rank in range(3)]
    assert served == [epochs(1, batch_size=16, rank=rank, world_size=3)[0] for rank in range(3)]


def test_rows_that_workers_skip_are_known_to_the_parent():
    write("data", [{"image": b"broken" if i in (3, 8) else encode(photo(8, 8))} for i in range(12)])
    inner = loader(decode={"image": fs.Image(4)}, on_error="skip")
    assert len(ids(wrapped(inner))) == 10
    assert ([error.row for error in inner.errors], inner.stats().skipped) == ([3, 8], 2)


def test_a_forked_child_that_is_no_worker_counts_its_own_epochs(data):
    inner, expected = loader(output="numpy"), epochs(1)[0]
    if (child := os.fork()) == 0:
        os._exit(0 if ids(inner) == expected else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert ids(inner) == expected


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("taken", [0, 5, 12, 13, 14])
def test_stateful_data_loader(data, workers, persistent, taken):
    def make():
        return wrapped(loader(), StatefulDataLoader, workers, persistent_workers=persistent)

    stopped = make()
    served = ids(stopped) + ids(first(stopped, taken))
    again = resumed(make(), stopped.state_dict())
    served += ids(first(again, 1))
    last = resumed(make(), again.state_dict())
    served += ids(last) + ids(last)
    assert len(served) >= 150
    assert served == [row for epoch in epochs(4) for row in epoch][: len(served)]


def test_stateful_workers_stay_on_their_version_and_refuse_another_world_size():
    def rows(numbers):
        return pa.table({"image": [blob(i) for i in numbers]})

    fs.write(rows(range(50)), "data")
    stopped, expected = wrapped(loader(), StatefulDataLoader), epochs(2)
    first(stopped, 5)
    with pytest.raises(fs.ArgumentError, match="any world size"):
        list(resumed(wrapped(loader(rank=0, world_size=2), StatefulDataLoader), stopped.state_dict()))
    fs.write(rows(range(50, 70)), "data", mode="append")
    again = resumed(wrapped(loader(), StatefulDataLoader), stopped.state_dict())
    assert [ids(again), ids(again), len(again)] == [expected[0][20:], expected[1], 13]


@needs_proc
def test_a_spawned_child_maps_a_large_row_list_and_holds_no_copy():
    Path("child.py").write_text(
        "import re\n"
        "def report(loader):\n"
        "    rows = sum(len(batch['text']) for batch in loader)\n"
        "    status = open('/proc/self/status').read()\n"
        "    print(rows, int(re.search(r'RssAnon:\\s+(\\d+)', status)[1]) < 200_000)\n"
    )
    script = """
        import multiprocessing, child

        loader = fs.Loader("SELECT repeat('x', 10000) || value AS text FROM range(30000)", 50, output="numpy")
        process = multiprocessing.get_context("spawn").Process(target=child.report, args=(loader,))
        process.start()
        process.join()
    """
    assert run(script) == "30000 True"
