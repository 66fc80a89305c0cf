"""`fs.verify` finds damage to structure, tar headers and payloads, and names the file."""

import hashlib
import os
from pathlib import Path

import pytest

import ferrosql as fs
from support import model
from support.datasets import PART, SHARD, blob, edit_index, read_index, read_manifest, write
from support.operations import OPERATIONS, prepare
from support.writing import begin, begin_with_notes, contents, either_origin, raises, samples, table, unchanged


def tar_with(value):
    (path,) = [path for path in Path("data").rglob("*.tar") if value in path.read_bytes()]
    return path


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def flip_near(value, distance=0):
    """Changes one bit of a blob, or with a negative distance of its header, and returns the tar."""
    path = tar_with(value)
    flip(path, path.read_bytes().index(value) + distance)
    return path


def assert_reported(path, root="data", **options):
    problems = fs.verify(root, **options)
    assert any(Path(path).name in problem for problem in problems), problems


FILES = {
    "shard": lambda: tar_with(blob(4)),
    "layer's shard": lambda: tar_with(blob(4, "mask")),
    "part": lambda: Path("data", read_manifest("data")["index_shards"][0]["path"]),
    "layer": lambda: Path("data", read_manifest("data")["layers"][0]["index"]),
}
DAMAGE = {
    "missing": Path.unlink,
    "truncated": lambda path: os.truncate(path, 600),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


def test_what_ferroload_may_write_is_sound():
    model.build("data")
    with unchanged():
        assert fs.verify("data") == []


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_manifest_has_the_size_and_hash_of_each_file_that_a_commit_adds(name):
    prepare("ours")
    before = contents()
    OPERATIONS[name].run("data")
    manifest, after = read_manifest("data"), contents()
    recorded = manifest["extensions"]["ferrosql"]["files"]
    added = {path for path in after.keys() - before.keys() if path.endswith((".tar", ".parquet"))}
    named = {part["path"] for part in manifest["index_shards"]} | {layer["index"] for layer in manifest["layers"]}
    for path in added | named:
        assert (recorded[path]["size"], recorded[path]["sha256"]) == (
            len(after[path]),
            hashlib.sha256(after[path]).hexdigest(),
        )
    assert {path for path, data in before.items() if after.get(path) != data} == {"manifest.json"}


@either_origin
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_is_found_without_checksums(origin, kind, damage):
    begin_with_notes(origin)
    path = FILES[kind]()
    DAMAGE[damage](path)
    assert_reported(path, checksums=False)


@either_origin
@pytest.mark.parametrize("value", [blob(4), blob(4, "mask")], ids=["base", "layer"])
def test_a_damaged_header_is_found_without_checksums(origin, value):
    begin_with_notes(origin)
    assert_reported(flip_near(value, -512), checksums=False)


@pytest.mark.parametrize("value", [blob(4), blob(4, "mask")], ids=["base", "layer"])
def test_a_damaged_payload_is_found_by_its_checksum_after_later_commits(value):
    begin_with_notes()
    fs.write(table(samples(6, 7)), "data", mode="append")
    fs.delete("data", "sample_id = 0")
    path = flip_near(value)
    assert fs.verify("data", checksums=False) == []
    assert_reported(path)


def test_any_changed_bit_of_a_part_is_found():
    begin()
    path = FILES["part"]()
    for position in range(0, path.stat().st_size, 97):
        flip(path, position)
        assert_reported(path)
        flip(path, position)
    assert fs.verify("data") == []


@pytest.mark.parametrize("shift", [512, 1024], ids=["one block", "the next member"])
def test_an_offset_that_points_elsewhere(shift):
    write("data", [{"image": b"same size"}] * 3)
    offsets = read_index("data")["image_off"].to_pylist()
    edit_index("data", image_off=[offsets[0], offsets[1] + shift, offsets[2]])
    assert_reported(SHARD)


@pytest.mark.parametrize("ids", [[0, 1, 1], [0, 2, 1], [1, 2, 3]], ids=str)
def test_ids_that_are_not_dense(ids):
    begin("ferroload", count=3)
    edit_index("data", sample_id=ids)
    assert_reported(PART)


def test_every_damaged_file_is_listed():
    begin_with_notes()
    fs.write(table(samples(6, 7)), "data", mode="append")
    gone = tar_with(blob(6))
    gone.unlink()
    for path in (gone, flip_near(blob(4)), flip_near(blob(4, "mask"), -512)):
        assert_reported(path)


def test_only_the_version_asked_for_counts():
    begin()
    fs.tag("data", "first")
    fs.write(table(samples(10, 12)), "data", mode="overwrite")
    path = flip_near(blob(4))
    assert fs.verify("data") == []
    assert_reported(path, version=1)
    assert_reported(path, version="first")


def test_a_subset_checks_the_shards_that_it_links():
    begin()
    fs.write("SELECT * FROM 'data' WHERE sample_id = 4", "subset", link=True)
    path = flip_near(blob(4), -512)
    assert_reported(path, "subset")
    path.unlink()
    assert_reported(path, "subset")


def test_a_dataset_is_needed():
    with raises(fs.NotFoundError, "data"):
        fs.verify("data")


def test_a_tag_whose_version_is_gone_is_reported():
    begin()
    fs.tag("data", "first")
    fs.write(table(samples(6, 8)), "data", mode="append")
    Path("data/versions/v1.json").unlink()
    (problem,) = fs.verify("data")
    assert "'first'" in problem and "v1.json" in problem
