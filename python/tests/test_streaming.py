"""Large files through `to_batches()`, `rows()` and an unshuffled loader, in constant memory."""

import itertools
import json
import os
import pickle
import shutil
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import ferrosql as fs
from support.files import numbered, save
from support.pictures import encode, photo
from support.processes import needs_proc, run, run_watching_memory
from support.queries import quoted

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::RuntimeWarning")

ROWS = 4501


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Large enough to be streamed, in several windows."""
    folder = tmp_path_factory.mktemp("corpus")
    for start, end in ((0, 2000), (2000, ROWS)):
        save(folder / f"{start:04}.jsonl", numbered(end - start, start, width=4000))
    return quoted(folder)


def loader(source, batch_size=50, **options):
    return fs.Loader(f"SELECT id, text FROM {source}" if source[0] == "'" else source, batch_size, **options)


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def listed(count=ROWS, batch_size=50, **options):
    """What a loader gives that has a list of the same rows."""
    return ids(fs.Loader(pa.table({"id": range(count)}), batch_size, **options))


@pytest.mark.parametrize(("world_size", "drop_last"), [(1, False), (3, False), (2, True)])
def test_ranks_get_what_a_list_would_give_them(corpus, world_size, drop_last):
    for rank in range(world_size):
        options = {"rank": rank, "world_size": world_size, "drop_last": drop_last}
        streamed = loader(corpus, **options)
        assert streamed.state_dict()["rows"] is None
        assert ids(iter(streamed)) == listed(**options)
        assert len(loader(corpus, **options)) == len(streamed) == len(listed(**options)) == streamed.stats().batches


def test_resuming_on_other_ranks_and_on_a_copy(corpus):
    first = loader(corpus, rank=0, world_size=2)
    assert len(ids(itertools.islice(iter(first), 20))) == 20
    state, rest = json.loads(json.dumps(first.state_dict())), []
    shutil.copytree(corpus.strip("'"), "copy")
    for rank in range(3):
        resumed = loader("'copy'", 7, rank=rank, world_size=3)
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        rest += itertools.chain(*ids(iter(resumed)))
    assert sorted(rest) == list(range(2000, ROWS))

    after = loader(corpus)
    after.load_state_dict(resumed.state_dict())
    assert (after.epoch, ids(iter(after))) == (1, listed())

    with open("copy/2000.jsonl", "a") as file:
        file.write('{"id": 0}\n')
    for other in ("'copy'", f"SELECT id, text FROM {corpus} WHERE id <> 4000"):
        with pytest.raises(fs.ArgumentError, match="a different list of rows"):
            loader(other).load_state_dict(state)


@pytest.mark.parametrize(
    ("workers", "edit"),
    [
        (0, lambda text: text.replace('{"id": 900,', '{"id": 901,')),
        (0, lambda text: text[: text.index('{"id": 900,')].ljust(len(text), "\n")),
        (2, lambda text: text.replace('{"id": 900,', '{"id": 901,')),
    ],
    ids=["a value", "fewer rows", "workers"],
)
def test_an_edit_that_keeps_the_size_is_noticed_on_resuming(corpus, workers, edit):
    def make():
        return StatefulDataLoader(loader("'copy'"), batch_size=None, num_workers=workers)

    shutil.copytree(corpus.strip("'"), "copy")
    stopped, path = make(), Path("copy/0000.jsonl")
    ids(itertools.islice(iter(stopped), 80))
    path.write_text(edit(path.read_text()))
    again = make()
    again.load_state_dict(stopped.state_dict())
    with pytest.raises(fs.ArgumentError, match="those before its position have changed"):
        next(iter(again))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers(corpus, start):
    outer = DataLoader(loader(corpus), batch_size=None, num_workers=2, multiprocessing_context=start, timeout=120)
    assert ids(iter(outer)) == listed()


@pytest.mark.parametrize("taken", [31, 90])
def test_workers_resume(corpus, taken):
    before, after = (StatefulDataLoader(loader(corpus), batch_size=None, num_workers=2, timeout=120) for _ in range(2))
    served = ids(itertools.islice(iter(before), taken))
    after.load_state_dict(before.state_dict())
    assert served + ids(iter(after)) == listed()


def test_the_first_batch_does_not_wait_for_the_last_line(corpus):
    shutil.copytree(corpus.strip("'"), "copy")
    with open("copy/2000.jsonl", "a") as file:
        file.write("{broken\n")
    batches = iter(pickle.loads(pickle.dumps(loader("'copy'"))))
    assert next(batches)["id"].tolist() == list(range(50))
    assert next(fs.read_files("copy").rows())["id"] == 0
    for _ in range(2):
        with pytest.raises(fs.CorruptError, match=r"2000\.jsonl: line 2502"):
            ids(batches)


def test_a_file_that_is_cut_short_during_a_scan_is_an_error():
    path = save("a.txt", ("x" * 999 + "\n") * 60_000)
    rows = fs.read_files(path).rows()
    next(rows)
    os.truncate(path, 50_000_000)
    with pytest.raises(fs.CorruptError, match=r"a\.txt: it (has changed|was truncated)"):
        list(rows)


def test_errors_name_the_row_of_the_query(corpus):
    with pytest.raises(fs.ArgumentError, match="'id' has a NULL in row 4000"):
        ids(iter(loader(f"SELECT nullif(id, 4000) AS id, text FROM {corpus}")))
    with pytest.raises(fs.ArgumentError, match="matches no rows"):
        loader(f"SELECT id FROM {corpus} WHERE id < 0")
    with pytest.raises(fs.ArgumentError, match="drop_last leaves no batch"):
        ids(iter(loader(f"SELECT id FROM {corpus} LIMIT 100", 200, drop_last=True)))


def test_images_are_cropped_and_skipped_as_from_a_list():
    images = [encode(photo(32, 32, seed=number % 5)) for number in range(300)]
    images[290] = b"broken"
    table = pa.table({"image": images, "filler": [os.urandom(60_000) for _ in images]})
    options = {"decode": {"image": fs.Image(8, crop="random", flip=True)}, "output": "numpy", "on_error": "skip"}
    streamed, whole = (fs.Loader(rows, 8, **options) for rows in (fs.read_files(save("a.parquet", table)), table))
    assert streamed.state_dict()["rows"] is None
    for found, expected in zip(streamed, whole, strict=True):
        np.testing.assert_array_equal(found["image"], expected["image"])
    assert [error.row for error in streamed.errors] == [290]


@needs_proc
def test_a_loader_that_is_left_leaves_no_thread_and_no_noise(corpus):
    script = f"""
        import contextlib, time
        from pathlib import Path

        def names():
            for task in Path("/proc/self/task").iterdir():
                with contextlib.suppress(OSError):  # It has just ended.
                    yield (task / "comm").read_text()

        batches = iter(fs.Loader("FROM {corpus}", output="numpy"))
        next(batches)
        del batches
        while any("wind" in name or "load" in name for name in names()):
            time.sleep(0.2)
        kept = iter(fs.Loader("FROM {corpus}", output="numpy"))
        print(next(kept)["id"])
    """
    assert run(script) == "[0]"


@needs_proc
@pytest.mark.parametrize(
    "count",
    [
        "sum(batch.num_rows for batch in query.to_batches())",
        "sum(1 for _ in query.rows())",
        "sum(len(batch['text']) for batch in fs.Loader(query, 16, output='numpy'))",
    ],
)
def test_memory_does_not_grow_with_the_files(count, monkeypatch):
    # A spilled list of rows would not show as anonymous memory.
    monkeypatch.setenv("TMPDIR", "/nonexistent")
    path = save("a.jsonl", numbered(200, width=100_000))
    for number in range(50):
        os.link(path, f"{number}.jsonl")
    output, peak = run_watching_memory(f"query = fs.read_files('*.jsonl'); print({count})")
    assert (output, peak < 400 << 20) == ("10200", True), peak


def test_rows_are_those_of_pyarrow():
    columns = {
        "half": pa.array([0.1, None, 1], pa.float32()),
        "flag": [True, None, False],
        "text": ["é😀", None, ""],
        "blob": pa.array([b"\0", None, b""], pa.large_binary()),
        "lists": [[[1], None, []], None, [[2, 3]]],
        "fixed": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.uint8(), 2)),
        "struct": [{"a": [date(2024, 1, 31)], "b": None}, None, {"a": None, "b": "x"}],
        "moment": pa.array([datetime(2024, 1, 31), None, None], pa.timestamp("us", "UTC")),
        "decimal": [Decimal("1.5"), None, None],
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
        "uuid": pa.array([UUID(int=1).bytes, None, None], pa.uuid()),
        "nothing": [None] * 3,
    }
    session = fs.Session()
    session.register("t", pa.table(columns))
    for query in (session.sql("FROM t"), session.sql("FROM t OFFSET 2")):
        assert repr(list(query.rows())) == repr(query.to_arrow().to_pylist())
