"""A read gives the right member or an error that names the shard and the sample."""

import os
import shutil

import pytest

import ferrosql as fs
from support.datasets import SHARD, add_layer, edit_index, read_index, write
from support.queries import column, rows

SIZE = 700
VICTIM = 3


def write_equal_sizes(root, prefix="s"):
    """With equal sizes, only a member's name tells it from its neighbour."""
    return write(root, [{"basename": f"{prefix}{i}", "image": bytes([65 + i]) * SIZE, "label": i} for i in range(5)])


def offset(root, sample_id=VICTIM):
    return read_index(root)["image_off"][sample_id].as_py()


def relocate(root, name, value):
    values = read_index(root)[name].to_pylist()
    values[VICTIM] = value
    edit_index(root, **{name: values})


def overwrite(root, position, content):
    with open(root / SHARD, "r+b") as shard:
        shard.seek(position)
        shard.write(content)


DAMAGE = {
    "cut inside the payload": lambda root: os.truncate(root / SHARD, offset(root) + 10),
    "cut inside the header": lambda root: os.truncate(root / SHARD, offset(root) - 10),
    "emptied": lambda root: os.truncate(root / SHARD, 0),
    "replaced": lambda root: shutil.copy(write_equal_sizes("other", prefix="t") / SHARD, root / SHARD),
    "header zeroed": lambda root: overwrite(root, offset(root) - 512, bytes(512)),
    "header checksum wrong": lambda root: overwrite(root, offset(root) - 512 + 104, b"7"),
    "one block late": lambda root: relocate(root, "image_off", offset(root) + 512),
    "one block early": lambda root: relocate(root, "image_off", offset(root) - 512),
    "a neighbour's offset": lambda root: relocate(root, "image_off", offset(root, VICTIM - 1)),
    "offset zero": lambda root: relocate(root, "image_off", 0),
    "offset negative": lambda root: relocate(root, "image_off", -512),
    "offset near overflow": lambda root: relocate(root, "image_off", 2**63 - 512),
    "length short": lambda root: relocate(root, "image_len", SIZE - 1),
    "length negative": lambda root: relocate(root, "image_len", -1),
    "length beyond any memory": lambda root: relocate(root, "image_len", 2**50),
}


def assert_only_the_blob_fails(error):
    text = f"SELECT image FROM 'data' WHERE label = {VICTIM}"
    for read in (rows, lambda text: list(fs.Loader(text, output="numpy"))):
        with pytest.raises(error, match=rf"sample {VICTIM}\b") as caught:
            read(text)
        assert "shard-00000.tar" in str(caught.value)
    assert rows("SELECT count(image), sum(label) FROM 'data'") == [(5, 10)]


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage(damage):
    DAMAGE[damage](write_equal_sizes("data"))
    assert_only_the_blob_fails(fs.CorruptError)


def test_a_missing_shard():
    (write_equal_sizes("data") / SHARD).unlink()
    assert_only_the_blob_fails(fs.NotFoundError)


def test_a_shard_replaced_after_it_was_read():
    root = write_equal_sizes("data")
    assert len(column("SELECT image FROM 'data'")) == 5
    DAMAGE["replaced"](root)
    assert_only_the_blob_fails(fs.CorruptError)


@pytest.mark.parametrize("damage", ["cut inside the payload", "one block late", "a neighbour's offset"])
def test_a_read_of_many_rows_blames_the_right_one_and_spares_the_rest(damage):
    DAMAGE[damage](write_equal_sizes("data"))
    with pytest.raises(fs.CorruptError, match=rf"sample {VICTIM}\b"):
        rows(f"SELECT image FROM 'data' WHERE label <= {VICTIM}")
    assert column(f"SELECT image FROM 'data' WHERE label < {VICTIM}") == [b"A" * SIZE, b"B" * SIZE, b"C" * SIZE]


def test_layer_members_are_checked_too():
    write_equal_sizes("data")
    add_layer("data", "masks", [(1, {"mask": b"one"}), (2, {"mask": b"two"})], ["mask"])
    edit_index("data", "index/masks.parquet", mask_off=[1536, 512])
    with pytest.raises(fs.CorruptError, match=r"sample 2\b") as caught:
        rows("SELECT mask FROM 'data' WHERE sample_id = 2")
    assert "shard-00000.tar" in str(caught.value)
