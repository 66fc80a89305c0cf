"""What the function of `fs.add_layer` is given, and what it may return."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support.pictures import encode, photo
from support.queries import column, measure
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    layers,
    raises,
    type_of,
)


def test_only_the_named_columns_are_read():
    begin_with_notes()

    def twice(batch):
        assert batch.keys() == {"sample_id", "basename", "label"}
        assert isinstance(batch["label"], np.ndarray)
        return {"twice": batch["label"] * 2}

    with measure() as io:
        fs.add_layer("data", "twice", twice, columns=["label"], output="numpy")
    assert io.blobs == 0
    assert column("SELECT twice FROM 'data'") == [0, 2, 4, 0, 2, 4]


def test_images_arrive_decoded():
    fs.write(pa.table({"image": [encode(photo(20 + i, 16, i)) for i in range(5)]}), "data")
    decode = {"image": fs.Image(8, mean=0, std=1)}
    fs.add_layer("data", "colours", lambda batch: {"colour": batch["image"].mean((2, 3))}, decode=decode, batch_size=2)
    (batch,) = fs.Loader("SELECT image, colour FROM 'data'", batch_size=5, decode=decode)
    torch.testing.assert_close(batch["colour"], batch["image"].mean((2, 3)))


@pytest.mark.parametrize(
    ("result", "kind", "values"),
    [
        (["a", None], pa.string(), ["a", None]),
        ([b"", None], pa.large_binary(), [b"", None]),
        ([[1], [2, 3]], pa.list_(pa.int64()), [[1], [2, 3]]),
        ([{"x": 0.5}, None], pa.struct({"x": pa.float64()}), [{"x": 0.5}, None]),
        (np.array([1, 2], np.int16), pa.int16(), [1, 2]),
        (np.array([True, False]), pa.bool_(), [True, False]),
        (np.array([[1, 3], [2, 4]], np.float32).T, pa.list_(pa.float32(), 2), [[1, 2], [3, 4]]),
        (torch.tensor([1, 2]), pa.int64(), [1, 2]),
        (torch.tensor([[0.5, 1], [2, 3]], requires_grad=True), pa.list_(pa.float32(), 2), [[0.5, 1], [2, 3]]),
    ],
    ids=["text", "bytes", "ragged", "dicts", "int16", "bool", "transposed", "tensor", "tensor with a gradient"],
)
def test_what_a_function_may_return(result, kind, values):
    begin(count=2)
    fs.add_layer("data", "extra", lambda batch: {"v": result})
    assert (type_of("v"), column("SELECT v FROM 'data'")) == (kind, values)


@pytest.mark.parametrize("value", ["text", b"blob"], ids=["text", "blob"])
def test_a_first_batch_of_nothing_but_none(value):
    old = begin(count=4)

    def late(batch):
        return {"v": [value if i >= 2 else None for i in batch["sample_id"].tolist()]}

    fs.add_layer("data", "extra", late, batch_size=2)
    assert_holds(old[:2] + [row | {"v": value} for row in old[2:]])
    assert layers() == {"extra": 4}


def test_a_function_that_reuses_its_buffer():
    begin()
    buffer = np.zeros(2, np.int64)

    def ids(batch):
        buffer[:] = batch["sample_id"]
        return {"v": buffer}

    fs.add_layer("data", "extra", ids, batch_size=2, output="numpy")
    assert column("SELECT v FROM 'data'") == list(range(6))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda batch: {"short": [1]}, "short"),
        (lambda batch: {"v": [1, 2], "long": [1, 2, 3]}, "long"),
        (lambda batch: {"label": [1, 2]}, "label"),
        (lambda batch: {"v" if batch["sample_id"][0] == 0 else "renamed": [1, 2]}, "renamed"),
        (lambda batch: {"v": [1, 2]} | ({"gone": [1, 2]} if batch["sample_id"][0] == 0 else {}), "gone"),
        (lambda batch: {"mixed": [1, 2] if batch["sample_id"][0] == 0 else ["a", "b"]}, "mixed"),
    ],
)
def test_a_bad_result_is_refused(function, cause):
    begin()
    with raises(fs.ArgumentError, cause):
        fs.add_layer("data", "extra", function, batch_size=2)
    assert layers() in ({}, {"extra": 2})
    assert fs.verify("data") == []
