"""Every row gets its own bytes."""

import io
import itertools
import random
import tarfile
from pathlib import Path

import ferroload
import numpy as np
import pytest

from support.datasets import SHARD, blob, edit_index, edit_manifest, numbered, read_manifest, write, write_parts
from support.queries import column, rows

GAPPY = [b"a", None, b"bb", b"", b"ccc"]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_null_and_empty_blobs_in_any_subset_and_order(count):
    write("data", [{"image": value} for value in GAPPY])
    orders = list(itertools.permutations(range(5), count))
    for ids in random.Random(0).sample(orders, min(len(orders), 20)):
        position = " ".join(f"WHEN {sample_id} THEN {place}" for place, sample_id in enumerate(ids))
        wanted = ", ".join(map(str, ids))
        text = f"SELECT image FROM 'data' WHERE sample_id IN ({wanted}) ORDER BY CASE sample_id {position} END"
        assert column(text) == [GAPPY[i] for i in ids]


def test_sizes_around_the_tar_block():
    blobs = [random.Random(size).randbytes(size) for size in (511, 512, 513, 0, 1024, 1, 3_000_000, 0)]
    write("data", [{"image": value} for value in blobs])
    assert rows("SELECT image, image_len FROM 'data'") == [(value, len(value)) for value in blobs]


def test_scans_keep_sample_id_order_across_parts_and_row_groups():
    write_parts("data", [numbered(9000), numbered(1, 9000), numbered(3000, 9001)])
    assert rows("SELECT sample_id, image FROM 'data'") == [(i, blob(i)) for i in range(12_001)]
    assert column("SELECT sample_id FROM 'data' WHERE label = 1") == list(range(1, 12_001, 3))
    assert column("SELECT image FROM 'data' LIMIT 4 OFFSET 8998") == [blob(i) for i in range(8998, 9002)]
    assert column("SELECT sample_id FROM 'data' ORDER BY label LIMIT 3500") == list(range(0, 10_500, 3))
    assert column("SELECT sample_id FROM 'data' ORDER BY label") == sorted(range(12_001), key=lambda i: i % 3)


def test_basenames_are_data_and_never_paths():
    names = ["twin", "twin", "../../escape", "/absolute", "a/b", "a.b.c", "é x", "", "n" * 96, "./dot"]
    write("data", [{"basename": name, "image": blob(i)} for i, name in enumerate(names)])
    assert rows("SELECT basename, image FROM 'data'") == [(name, blob(i)) for i, name in enumerate(names)]


def test_arrays_whose_shape_differs_by_row():
    write("data", numbered(3))
    ferroload.Dataset.open("data").map(lambda label: np.full((label + 1, 2), label), "label", {"points": "array"})
    arrays = [np.load(io.BytesIO(value)).tolist() for value in column("SELECT points FROM 'data'")]
    assert arrays == [[[label, label]] * (label + 1) for label in range(3)]


def test_the_side_index_and_the_declared_shard_folder_are_not_used():
    write("data", numbered(3))
    Path("data", SHARD + ".idx").unlink()
    edit_manifest("data", shards=read_manifest("data")["shards"] | {"dir": "elsewhere/"})
    assert column("SELECT image FROM 'data'") == [blob(0), blob(1), blob(2)]


def test_a_shard_name_overrides_the_shard_id_row_by_row():
    write("data", [{"image": b"old0"}, {"image": b"old1"}])
    write("other", [{"image": b"new0"}, {"image": b"new1"}])
    edit_index("data", shard=[None, f"../../other/{SHARD}"])
    assert column("SELECT image FROM 'data'") == [b"old0", b"new1"]


@pytest.mark.parametrize("tar_format", [tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_an_index_over_an_existing_tar_with_long_names(tar_format):
    names = ["short", "d" * 80 + "/" + "n" * 80]
    with tarfile.open("existing.tar", "w", format=tar_format) as tar:
        for i, name in enumerate(names):
            member = tarfile.TarInfo(f"{name}.jpg")
            member.size = len(blob(i))
            tar.addfile(member, io.BytesIO(blob(i)))
    with tarfile.open("existing.tar") as tar:
        offsets = [member.offset_data for member in tar]
    write("data", numbered(2))
    Path("data", SHARD).unlink()
    edit_index("data", basename=names, shard=["../../existing.tar"] * 2, image_off=offsets)
    assert ferroload.Dataset.open("data").read(1) == blob(1)
    assert rows("SELECT basename, image FROM 'data'") == [(names[0], blob(0)), (names[1], blob(1))]
