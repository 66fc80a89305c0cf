"""Paths and folders that must open, and the error for each that cannot."""

import hashlib
import shutil
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import PART, add_layer, blob, edit_manifest, numbered, read_manifest, snapshot, write
from support.queries import column, quoted, rows


@pytest.mark.parametrize(
    "name",
    [
        "with space",
        "it's",
        'a "b"',
        "100%",
        "a%20b",
        "#1",
        "what?",
        "d*",
        "[d]ecoy",
        "café 花",
        "Upper",
        "v1.2.3",
        "looks-like.parquet",
        "x'); DROP TABLE t; --",
    ],
)
def test_awkward_paths(name):
    for decoy in ("decoy", "a b"):
        write(decoy, [{"image": b"decoy"}])
    write(name, numbered(1))
    add_layer(name, "a layer #1", [(0, {"mask": b"mask"})], ["mask"])
    for path in (name, Path(name).resolve()):
        assert rows(f"SELECT image, mask FROM {quoted(path)}") == [(blob(0), b"mask")]
        assert rows(f"SELECT image, mask FROM read_ferroload({quoted(path)})") == [(blob(0), b"mask")]
    assert column("SELECT image FROM read_ferroload(?)", [name]) == [blob(0)]


def test_spellings_of_one_path(tmp_path):
    write("my data", numbered(1))
    Path("sub").mkdir()
    Path("link").symlink_to("my data")
    for path in ("./my data", "my data/", "sub/../my data", "link", (tmp_path / "my data").as_uri()):
        assert column(f"SELECT image FROM {quoted(path)}") == [blob(0)], path


def test_paths_that_differ_only_in_case_are_two_datasets():
    write("data", [{"image": b"lower"}])
    if Path("DATA").exists():
        pytest.skip("the file system ignores case")
    write("DATA", [{"image": b"upper"}])
    assert rows("SELECT a.image, b.image AS other FROM 'data' a, 'DATA' b") == [(b"lower", b"upper")]


def test_a_dataset_made_of_links_into_a_cache(tmp_path):
    write("original", numbered(2))
    add_layer("original", "extra", [(1, {"mask": b"mask"})], ["mask"])
    (tmp_path / "blobs").mkdir()
    for name, content in snapshot("original").items():
        target = tmp_path / "blobs" / hashlib.sha256(content).hexdigest()
        target.write_bytes(content)
        link = tmp_path / "snapshots/main" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    shutil.rmtree("original")
    assert rows("SELECT image, mask FROM 'snapshots/main'") == [(blob(0), None), (blob(1), b"mask")]


def test_a_read_only_folder_opens_and_stays_as_it_was():
    root = write("data", numbered(2))
    before = snapshot(root)
    paths = [root, *root.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert column("SELECT image FROM 'data'") == [blob(0), blob(1)]
    finally:
        for path in paths:
            path.chmod(0o755)
    assert snapshot(root) == before


@pytest.mark.parametrize("source", ["'./{}'", "read_ferroload('{}')", "ferroload_versions('{}')"])
@pytest.mark.parametrize("name", ["absent", "holiday"])
def test_a_folder_that_is_absent_or_no_dataset(source, name):
    Path("holiday").mkdir()
    Path("holiday/notes.md").write_text("not a dataset")
    with pytest.raises(fs.NotFoundError, match=name):
        rows("SELECT * FROM " + source.format(name))


@pytest.mark.parametrize("content", [b"<html>", b"", b"[]", b'{"format_version": 1', b"\xff\xfe"])
def test_a_manifest_that_is_not_one(content):
    write("data", numbered(1))
    for path in ("data/manifest.json", "data/versions/v1.json"):
        Path(path).write_bytes(content)
    with pytest.raises(fs.CorruptError, match=r"manifest|v1\.json"):
        rows("SELECT * FROM 'data'")


def test_a_manifest_that_needs_a_newer_reader():
    write("data", numbered(1))
    edit_manifest("data", min_reader_version=99)
    with pytest.raises(fs.UnsupportedError, match="99"):
        rows("SELECT * FROM 'data'")


def test_unknown_manifest_keys_are_ignored():
    write("data", numbered(1))
    edit_manifest("data", from_the_future={"a": [1]}, extensions={"someone_else": 1})
    assert column("SELECT image FROM 'data'") == [blob(0)]


def test_a_missing_index_part():
    write("data", numbered(1))
    Path("data", PART).unlink()
    with pytest.raises(fs.NotFoundError, match="part-00000"):
        rows("SELECT label FROM 'data'")


@pytest.mark.parametrize("kept", [0, 3, 200, -1])
def test_a_truncated_index_part(kept):
    part = write("data", numbered(1)) / PART
    part.write_bytes(part.read_bytes()[:kept])
    with pytest.raises(fs.CorruptError, match="part-00000"):
        rows("SELECT label FROM 'data'")


@pytest.mark.parametrize("claimed", [2, 4])
def test_a_part_with_another_row_count_than_the_manifest_claims(claimed):
    write("data", numbered(3))
    (entry,) = read_manifest("data")["index_shards"]
    edit_manifest("data", index={"rows": claimed}, index_shards=[entry | {"rows": claimed}])
    with pytest.raises(fs.CorruptError, match="part-00000"):
        rows("SELECT label FROM 'data'")
