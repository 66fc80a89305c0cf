"""Indexing WebDataset tars where they are."""

import tarfile
from pathlib import Path

import ferroload
import pytest

import ferrosql as fs
from support.queries import column, measure, rows
from support.sources import content, make_tar

NAMES = ["plain", "./dotted", "d.e/né", "long" * 30 + "/ustar", "w" * 96, "w" * 97]


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_linked_tars_are_read_in_place(format):
    names = NAMES[:4] if format == tarfile.USTAR_FORMAT else [*NAMES, "ü" * 150]
    make_tar("shards/0.tar", [*(f"{name}.jpg" for name in names), *(f"{name}.seg.png" for name in names[1:])], format)
    make_tar("shards/1.tar", ["plain.png", ("plain.cls", "3")], format)
    with measure() as io:
        fs.write(fs.read_webdataset("shards"), "data", link=True)
    assert (io.blobs, list(Path("data").rglob("*.tar")), fs.verify("data")) == (0, [], [])

    images = [*(content(f"{name}.jpg") for name in names), content("plain.png")]
    masks = [None, *(content(f"{name}.seg.png") for name in names[1:]), None]
    assert rows("SELECT image, seg FROM 'data'") == list(zip(images, masks, strict=True))
    opened = ferroload.Dataset.open("data")
    assert [opened.read(i, "image") for i in range(len(images))] == images


def test_a_filtered_and_renamed_subset():
    make_tar("a.tar", [member for i in range(20) for member in (f"{i}.jpg", (f"{i}.cls", str(i)))])
    session = fs.Session()
    session.register("tars", fs.read_webdataset("a.tar"))
    subset = session.sql("SELECT 'n' || basename AS basename, image FROM tars WHERE label > 16 ORDER BY label DESC")
    fs.write(subset, "data", link=True)
    assert not list(Path("data").rglob("*.tar"))
    assert column("SELECT image FROM 'data'") == [content(f"{i}.jpg") for i in (19, 18, 17)]


def test_a_linked_tar_that_is_replaced_is_noticed():
    make_tar("a.tar", ["./a.jpg"])
    fs.write(fs.read_webdataset("a.tar"), "data", link=True)
    make_tar("a.tar", ["./b.jpg"])
    with pytest.raises(fs.CorruptError, match="another sample"):
        rows("SELECT image FROM 'data'")
