"""The batches of `fs.Loader`: what they hold, and who owns them."""

import gc
import hashlib

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import ferrosql as fs
from support.datasets import add_layer, blob, numbered, write
from support.pictures import encode, photo
from support.queries import measure

ALL = "SELECT sample_id, image FROM 'data'"
PICTURES = [photo(16, 12, seed) for seed in range(40)]


@pytest.fixture
def data():
    write("data", numbered(10))


@pytest.fixture
def pictures():
    write("data", [{"image": encode(picture, "PNG")} for picture in PICTURES])


def assert_own_pixels(batch):
    expected = np.stack([np.asarray(PICTURES[i]) for i in batch["sample_id"].tolist()])
    np.testing.assert_array_equal(batch["image"].permute(0, 2, 3, 1).numpy(), expected)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [1] * 10),
        ({"batch_size": 4}, [4, 4, 2]),
        ({"batch_size": 4, "drop_last": True}, [4, 4]),
        ({"batch_size": 5, "drop_last": True}, [5, 5]),
        ({"batch_size": 64}, [10]),
        ({"batch_size": 3, "threads": 1}, [3, 3, 3, 1]),
    ],
    ids=str,
)
def test_batch_sizes(data, options, sizes):
    loader = fs.Loader(ALL, **options)
    batches = list(loader)
    assert len(loader) == len(sizes)
    assert [len(batch["sample_id"]) for batch in batches] == sizes
    assert [image for batch in batches for image in batch["image"]] == [blob(i) for i in range(sum(sizes))]


@pytest.mark.parametrize(("output", "container"), [("torch", torch.Tensor), ("numpy", np.ndarray)])
def test_columns_become_tensors_and_lists(output, container):
    numbers = {
        name: np.array([1, 0]).astype(name) for name in ("bool", "uint8", "int32", "int64", "float32", "float64")
    }
    others = {
        "vector": pa.array([[1, 2, 3], [4, 5, 6]], pa.list_(pa.float32(), 3)),
        "tokens": pa.array([[7, 8], []], pa.list_(pa.int32())),
        "text": ["é", None],
        "data": [b"\x00", b""],
    }
    fs.write(pa.table(numbers | others), "data")
    (batch,) = fs.Loader("SELECT * EXCLUDE (sample_id, basename, data_len) FROM 'data'", batch_size=2, output=output)
    assert list(batch) == [*numbers, *others]
    for name, expected in (numbers | {"vector": np.float32([[1, 2, 3], [4, 5, 6]])}).items():
        assert isinstance(batch[name], container)
        np.testing.assert_array_equal(np.asarray(batch[name]), expected, strict=True)
    assert [(type(row), row.tolist()) for row in batch["tokens"]] == [(container, [7, 8]), (container, [])]
    assert (batch["text"], batch["data"]) == (["é", None], [b"\x00", b""])


@pytest.mark.parametrize(
    "source",
    [lambda: fs.sql(ALL), lambda: fs.sql(ALL).to_arrow(), lambda: fs.sql(ALL).to_arrow().to_reader(max_chunksize=3)],
    ids=["query", "arrow table", "arrow stream"],
)
def test_any_source_lasts_several_epochs(pictures, source):
    loader = fs.Loader(source(), batch_size=40, shuffle=True, decode={"image": fs.Image()})
    for _ in range(2):
        (batch,) = loader
        assert sorted(batch["sample_id"].tolist()) == list(range(40))
        assert_own_pixels(batch)


def test_each_blob_is_read_once_an_epoch_and_none_before():
    write("data", numbered(90))
    with measure() as read:
        loader = fs.Loader(ALL + " WHERE label = 1 ORDER BY basename LIMIT 20", batch_size=8, shuffle=True)
        assert len(loader) == 3
    assert read.blobs == 0
    with measure() as read:
        list(loader)
    assert read.blobs == 20


def test_expressions_over_blobs_and_columns_from_layers(data):
    add_layer("data", "masks", [(i, {"mask": blob(i, "mask")}) for i in (2, 7)], ["mask"])
    text = "SELECT md5(image) AS digest, coalesce(mask, image) AS best, mask FROM 'data' WHERE sample_id IN (2, 3)"
    (batch,) = fs.Loader(text, batch_size=2)
    assert batch == {
        "digest": [hashlib.md5(blob(i)).hexdigest() for i in (2, 3)],
        "best": [blob(2, "mask"), blob(3)],
        "mask": [blob(2, "mask"), None],
    }


def test_each_column_has_its_own_decoder(pictures):
    text = "SELECT sample_id, image, image AS small, image AS raw FROM 'data' LIMIT 4"
    (batch,) = fs.Loader(text, batch_size=4, decode={"image": fs.Image(), "small": fs.Image(4, mode="L")})
    assert_own_pixels(batch)
    assert (batch["small"].shape, batch["small"].dtype) == ((4, 1, 4, 4), torch.uint8)
    assert batch["raw"] == [encode(picture, "PNG") for picture in PICTURES[:4]]


def test_a_kept_batch_is_never_overwritten_and_outlives_the_loader(pictures):
    loader = fs.Loader(ALL, batch_size=2, shuffle=True, decode={"image": fs.Image()})
    first = next(iter(loader))
    # A view alone must keep the buffer from being used again.
    kept = {"sample_id": first["sample_id"][1:], "image": first["image"][1:]}
    del first
    for _ in range(3):
        for batch in loader:
            assert_own_pixels(batch)
            batch["image"].zero_()
            batch["sample_id"].zero_()
    del loader
    gc.collect()
    assert_own_pixels(kept)


def test_changing_a_batch_does_not_change_the_next_epoch(data):
    loader = fs.Loader("SELECT label FROM 'data'", batch_size=10)
    for _ in range(2):
        (batch,) = loader
        assert batch["label"].tolist() == [i % 3 for i in range(10)]
        batch["label"].fill_(-1)


def test_validation_runs_in_the_middle_of_a_training_epoch(pictures):
    train, validation = (
        fs.Loader(ALL, batch_size=4, shuffle=flag, decode={"image": fs.Image()}) for flag in (True, False)
    )
    seen = []
    for batch in train:
        assert [i for other in validation for i in other["sample_id"].tolist()] == list(range(40))
        assert_own_pixels(batch)
        seen += batch["sample_id"].tolist()
    assert sorted(seen) == list(range(40))


def test_inside_a_data_loader(data):
    loader = fs.Loader(ALL, batch_size=4)
    assert isinstance(loader, IterableDataset)
    wrapped = DataLoader(loader, batch_size=None)
    assert len(wrapped) == 3
    assert [batch["sample_id"].tolist() for batch in wrapped] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


@pytest.mark.parametrize(
    ("text", "decoded", "named"),
    [
        pytest.param("SELECT label FROM 'data'", None, "label", id="NULL number"),
        pytest.param("SELECT flag FROM 'data'", None, "flag", id="NULL bool"),
        pytest.param("SELECT [label, 1] AS pair FROM 'data'", None, "pair", id="NULL in a list"),
        pytest.param("SELECT image FROM 'data'", "image", "image", id="NULL image"),
        pytest.param("SELECT image FROM 'data' LIMIT 1", "picture", "picture", id="missing column"),
        pytest.param("SELECT label FROM 'data' LIMIT 1", "label", "label", id="not a blob"),
        pytest.param("SELECT image FROM 'data' WHERE label > 5", None, "rows|empty", id="no rows"),
    ],
)
def test_clear_errors(text, decoded, named):
    write("data", [{"image": encode(PICTURES[0]), "label": 1, "flag": True}, {}])
    with pytest.raises(fs.Error, match=named) as caught:
        list(fs.Loader(text, batch_size=2, decode=decoded and {decoded: fs.Image(8)}))
    assert not isinstance(caught.value, fs.InternalError)


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"batch_size": -1}, {"output": "excel"}, {"threads": 0}], ids=str
)
def test_bad_options(data, options):
    with pytest.raises(fs.ArgumentError, match=next(iter(options))):
        list(fs.Loader(ALL, **options))
