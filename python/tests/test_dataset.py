"""`fs.Dataset`, the map-style twin of the loader."""

import datetime
import hashlib
import random

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

import ferrosql as fs
from support.datasets import blob, numbered, write, write_parts
from support.loading import ids
from support.pictures import encode, photo
from support.queries import measure


@pytest.fixture
def pictures():
    write("data", [{"image": encode(photo(16, 12, i), "PNG"), "label": i % 3} for i in range(12)])


def test_rows_by_position_cost_one_read_each():
    write_parts("data", [numbered(400, start) for start in (0, 400)])
    with measure() as read:
        dataset = fs.Dataset("SELECT sample_id, image, basename FROM 'data' WHERE label = 1")
    assert (len(dataset), read.blobs) == (267, 0)
    assert isinstance(dataset, torch.utils.data.Dataset)
    expected = [{"sample_id": i, "image": blob(i), "basename": f"s{i}"} for i in range(1, 800, 3)]
    with measure() as read:
        assert [dataset[i] for i in (266, 0, -1, np.int32(133), torch.tensor(5))] == [
            expected[i] for i in (266, 0, -1, 133, 5)
        ]
    assert (read.blobs, read.requests) == (5, 5)
    assert list(dataset) == expected
    assert dataset.__getitems__([7, -2, 7]) == [expected[7], expected[-2], expected[7]]
    assert dataset.__getitems__([]) == []


@pytest.mark.parametrize(
    ("index", "error"), [(2, IndexError), (-3, fs.Error), (2**70, IndexError), ("n", TypeError), (1.0, TypeError)]
)
def test_bad_positions(index, error):
    with pytest.raises(error):
        fs.Dataset(pa.table({"n": [1, 2]}))[index]


def test_collated_rows_equal_the_loaders_batch():
    table = pa.table(
        {
            "label": [1, 2],
            "score": pa.array([0.5, None], pa.float32()),
            "flag": [True, False],
            "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "image": [encode(photo(9, 9, seed)) for seed in (0, 1)],
        }
    )
    options = {"decode": {"image": fs.Image(4, "center", mean=0, std=1, return_box=True)}, "fill": {"score": 0}}
    (collated,), (batch,) = DataLoader(fs.Dataset(table, **options), 2), fs.Loader(table, 2, **options)
    torch.testing.assert_close(collated, batch, rtol=0, atol=0)


def test_other_columns_and_expressions(pictures):
    text = "SELECT md5(image) AS digest, range(label) AS tokens, DATE '2020-01-02' AS day, NULL AS nothing FROM 'data'"
    row = fs.Dataset(text, output="numpy", transform=lambda row: row | {"tokens": row["tokens"].tolist()})[2]
    digest = hashlib.md5(encode(photo(16, 12, 2), "PNG")).hexdigest()
    assert row == {"digest": digest, "tokens": [0, 1], "day": datetime.date(2020, 1, 2), "nothing": None}


def test_augmentation_is_new_at_each_access_and_follows_pythons_seed(pictures):
    dataset = fs.Dataset("SELECT image FROM 'data'", {"image": fs.Image(6, "random", scale=(0.05, 0.5))})

    def crops():
        random.seed(1)
        return [str(row["image"]) for row in [dataset[0], dataset[0], *dataset.__getitems__([0, 0])]]

    assert crops() == crops()
    assert len(set(crops())) == 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_with_a_sampler_and_workers(pictures, start):
    dataset = fs.Dataset("SELECT sample_id, image FROM 'data'", {"image": fs.Image(layout="hwc")})
    sampler = DistributedSampler(dataset, num_replicas=2, rank=1)
    batches = list(DataLoader(dataset, 4, sampler=sampler, num_workers=1, multiprocessing_context=start, timeout=120))
    assert ids(batches) == list(sampler)
    assert ids(batches, "image") == [np.asarray(photo(16, 12, i)).tolist() for i in sampler]


def test_errors_name_the_sample():
    write("data", [{"image": b"broken", "label": 1}, {"image": b"x"}])
    with pytest.raises(fs.DecodeError, match="s0"):
        fs.Dataset("SELECT image FROM 'data'", {"image": fs.Image()})[0]
    with pytest.raises(fs.ArgumentError, match="'label' has a NULL"):
        fs.Dataset("SELECT label FROM 'data'")
