"""Weights, transforms, skipping, padding, filling, statistics and pinned memory."""

import collections
import contextlib
import os
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support.datasets import SHARD, blob, edit_index, numbered, read_index, write, write_parts
from support.loading import ids, ids_by_batch
from support.pictures import encode, photo


def whole(table, **options):
    (batch,) = fs.Loader(pa.table(table), 100, output="numpy", **options)
    return {name: [getattr(row, "tolist", lambda row=row: row)() for row in rows] for name, rows in batch.items()}


def test_weights_draw_with_replacement():
    table = pa.table({"sample_id": range(4000), "weight": [0.0, 1.0, 3.0, 0.0] * 1000})
    loader = fs.Loader(table, 500, weights="weight", output="numpy")
    epoch = ids(loader)
    counts = collections.Counter(row % 4 for row in epoch)
    assert (len(epoch), set(counts)) == (4000, {1, 2})
    assert abs(counts[1] - 1000) < 110
    assert ids(loader) != epoch
    halves = [ids(fs.Loader(table, 70, weights="weight", rank=rank, world_size=2, output="numpy")) for rank in (0, 1)]
    assert halves == [epoch[::2], epoch[1::2]]


def test_weights_are_the_selected_column_beside_expressions_on_blobs():
    write("data", numbered(30))
    text = "SELECT sample_id, length(md5(image)) AS digits, (label = 0)::int AS label FROM 'data'"
    assert {row % 3 for row in ids(fs.Loader(text, 30, weights="label", output="numpy"))} == {0}
    with pytest.raises(fs.ArgumentError, match="computed from blobs"):
        fs.Loader(text, weights="digits", output="numpy")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, -1], "-1 in row 1"),
        ([1, float("nan")], "NaN"),
        ([1, None], "NULL"),
        ([0, 0], "add up to 0"),
        ("ab", "no numbers"),
    ],
)
def test_bad_weights(values, message):
    with pytest.raises(fs.ArgumentError, match=message):
        whole({"weight": list(values)}, weights="weight")


def test_a_transform_runs_off_the_training_thread_and_its_errors_arrive_in_order():
    def transform(batch):
        if batch["n"][0] == 4:
            raise KeyError("mine")
        return batch["n"].tolist(), threading.get_ident()

    batches = iter(fs.Loader(pa.table({"n": range(7)}), 2, transform=transform))
    served = [next(batches), next(batches)]
    with pytest.raises(KeyError, match="mine"):
        next(batches)
    rows, threads = zip(*served, *batches, strict=True)
    assert rows == ([0, 1], [2, 3], [6])
    assert threading.get_ident() not in threads


def test_a_transform_cannot_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fs.Loader(pa.table({"n": [1]}), transform=lambda batch: next(iter(()))))


@pytest.mark.parametrize("size", [None, (6, 8)])
def test_skipping_shrinks_every_column_of_the_batch(size):
    pictures, bad = [photo(8, 6, i) for i in range(10)], {1: b"<html>", 4: None, 5: b"\xff\xd8\xff", 8: b"?", 9: b"?"}
    files = [bad.get(i, encode(picture, "PNG")) for i, picture in enumerate(pictures)]
    write("data", [{"image": file, "note": blob(i)} for i, file in enumerate(files)], ["image", "note"])
    decode = {"image": fs.Image(size, layout="hwc", return_box=True)}
    loader = fs.Loader("SELECT sample_id, basename, image, note FROM 'data'", 4, decode=decode, on_error="skip")
    for _ in range(2):
        batches = list(loader)
        assert ids_by_batch(batches) == [[0, 2, 3], [6, 7]]
        for batch, kept in zip(batches, ids_by_batch(batches), strict=True):
            np.testing.assert_array_equal(batch["image"], np.stack([pictures[i] for i in kept]))
            assert (batch["note"], batch["basename"]) == ([blob(i) for i in kept], [f"s{i}" for i in kept])
            assert batch["image_box"].shape == (len(kept), 4)
    assert [error.row for error in loader.errors] == list(bad)
    assert all(f"s{error.row}" in error.message for error in loader.errors)
    assert (loader.stats().skipped, loader.stats().rows, loader.stats().batches) == (10, 10, 4)


@pytest.mark.parametrize("column", ["image", "md5(image)"])
def test_skipping_damaged_and_missing_shards(column):
    write_parts("data", [numbered(6), numbered(2, 6)])
    offsets = read_index("data")["image_off"].to_pylist()
    edit_index("data", image_off=[offsets[0], offsets[2], *offsets[2:]])
    os.truncate(Path("data", SHARD), offsets[5])
    os.remove("data/shards/shard-00001.tar")
    text = f"SELECT sample_id, {column} FROM 'data'"
    loader = fs.Loader(text, 8, on_error="skip", output="numpy")
    assert (ids(loader), [error.row for error in loader.errors]) == ([0, 2, 3, 4], [1, 5, 6, 7])
    with pytest.raises(fs.Error, match="shard"):
        list(fs.Loader(text, 8, output="numpy"))


def test_padding():
    pairs = pa.array([[[1, 2]], [], [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.float32(), 2)))
    table = {"tokens": [[7, 8, 9], [], [4]], "boxes": pairs, "flags": [[False], [], []]}
    assert whole(table, pad={"tokens": -100, "boxes": 0.5, "flags": True}) == {
        "tokens": [[7, 8, 9], [-100] * 3, [4, -100, -100]],
        "tokens_length": [3, 0, 1],
        "boxes": [[[1, 2], [0.5, 0.5]], [[0.5, 0.5]] * 2, [[3, 4], [5, 6]]],
        "boxes_length": [1, 0, 2],
        "flags": [[False], [True], [True]],
        "flags_length": [1, 0, 0],
    }
    assert whole({"t": pa.array([[]], pa.list_(pa.int8()))}, pad={"t": 0}) == {"t": [[]], "t_length": [0]}


@pytest.mark.parametrize(
    ("values", "fill", "expected"),
    [
        (pa.array([1, None], pa.int8()), -1, [1, -1]),
        (pa.array([None, 0.5], pa.float32()), float("inf"), [float("inf"), 0.5]),
        (pa.array([True, None]), False, [True, False]),
        (pa.array(["a", None]), "", ["a", ""]),
        (pa.array([None, 3]).dictionary_encode(), 0, [0, 3]),
        (pa.array([None, None]), 2, [2, 2]),
        (pa.array([[1, None], None], pa.list_(pa.int32(), 2)), 0, [[1, 0], [0, 0]]),
        (pa.array([[1, 2], None], pa.list_(pa.int32(), 2)), [8, 9], [[1, 2], [8, 9]]),
        (pa.array([[1, None], [2]]), 0, [[1, 0], [2]]),
        (pa.array([[1], None]), [], [[1], []]),
    ],
    ids=range(10),
)
def test_filling(values, fill, expected):
    assert whole({"value": values}, fill={"value": fill}) == {"value": expected}


def test_a_missing_image_can_be_filled_with_another():
    write("data", [{"image": encode(photo(4, 4, 1), "PNG")}, {}])
    blank = encode(photo(4, 4, 2), "PNG")
    (batch,) = fs.Loader("SELECT image FROM 'data'", 2, decode={"image": fs.Image(layout="hwc")}, fill={"image": blank})
    np.testing.assert_array_equal(batch["image"], np.stack([photo(4, 4, 1), photo(4, 4, 2)]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fill": {"n": 0.5}}, "fill for column 'n'.*0.5"),
        ({"fill": {"n": 300}}, "300 does not fit"),
        ({"fill": {"n": None}}, "is None"),
        ({"fill": {"m": 0}}, "fill names 'm'"),
        ({"fill": 0}, "fill must map"),
        ({"pad": {"n": 0}}, "not lists of numbers"),
        ({"pad": {"t": -1}}, "pad for column 't'"),
        ({"pad": {"t": 0}}, "'t' has a NULL in row 1.*fill="),
        ({"pad": {"u": 0}}, "two columns named 'u_length'"),
        ({"weights": [1, 2]}, "name of a column"),
        ({"transform": "flip"}, "transform must be a function"),
        ({"on_error": "ignore"}, "on_error"),
        ({"pin_memory": True}, "pin_memory"),
    ],
    ids=str,
)
def test_bad_options(options, message):
    table = {"n": pa.array([1, 2], pa.uint8()), "t": pa.array([[1], None], pa.list_(pa.uint8()))}
    with pytest.raises(fs.ArgumentError, match=message):
        whole(table | {"u": [[1], [2]], "u_length": [1, 1]}, **options)


def test_stats_time_each_stage():
    write("data", [{"image": encode(photo(64, 64))}] * 10)
    loader = fs.Loader("SELECT image FROM 'data'", 4, decode={"image": fs.Image(8)}, transform=dict, threads=3)
    assert loader.stats()._replace(query_seconds=0) == fs.LoaderStats(threads=3)
    list(loader)
    next(iter(loader))
    running = iter(loader)
    next(running)
    stats = loader.stats()
    assert (stats.batches, stats.rows, stats.skipped, stats.repeated) == (5, 18, 0, 0)
    assert all(value > 0 for name, value in stats._asdict().items() if name.endswith("_seconds"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_batches_are_pinned_once_cuda_is_in_use():
    torch.zeros(1, device="cuda")
    (batch,) = fs.Loader(pa.table({"n": [1, 2], "t": [[1], [2, 3]]}), 2)
    assert batch["n"].is_pinned() and batch["t"][1].is_pinned()
    assert batch["n"].cuda(non_blocking=True).tolist() == [1, 2]


def test_pinning_happens_after_the_transform_on_the_callers_device(monkeypatch):
    """With CUDA's part played by stand-ins."""
    table, entered = pa.table({"n": [1, 2], "t": [[1], [2, 3]], "s": ["a", "b"]}), []
    if not torch.cuda.is_available():
        assert ids(fs.Loader(table, 2, pin_memory=True), "n") == [1, 2]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(
        torch.cuda, "current_device", lambda: 3 if threading.current_thread().name == "MainThread" else 0
    )
    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext(entered.append(device)))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: ("pinned", tensor.tolist()))
    ((doubled, batch),) = fs.Loader(table, 2, transform=lambda batch: (batch.pop("n") * 2, batch))
    assert (doubled, batch) == (("pinned", [2, 4]), {"t": [("pinned", [1]), ("pinned", [2, 3])], "s": ["a", "b"]})
    assert (ids(fs.Loader(table, 2, pin_memory=False), "n"), entered) == ([1, 2], [3])
