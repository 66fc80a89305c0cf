"""`fs.read_folder` over folders of media and their sidecars."""

import json
import math
import os
import random
import unicodedata
from pathlib import Path

import ferroload
import pytest

import ferrosql as fs
from support.queries import column, measure, rows, tuples
from support.sources import content, make, put

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")


def read(root="photos", **options):
    return list(fs.read_folder(root, **options).rows())


def test_a_flat_folder_has_no_labels():
    make("b.png", "a.jpg")
    assert read() == [{"basename": "a", "image": content("a.jpg")}, {"basename": "b", "image": content("b.png")}]


def test_classes_are_numbered_in_sorted_order():
    make("dog/1.jpg", "cat/2.jpg", "cat/10.jpg")
    query = fs.read_folder(Path("photos"))
    assert query.schema.names == ["basename", "image", "label", "label_name"]
    assert tuples(query) == [
        ("cat/10", content("cat/10.jpg"), 0, "cat"),
        ("cat/2", content("cat/2.jpg"), 0, "cat"),
        ("dog/1", content("dog/1.jpg"), 1, "dog"),
    ]


def test_a_class_missing_from_one_split_keeps_its_number():
    make("train/ant/1.jpg", "train/cat/1.jpg", "val/bee/1.jpg", "val/cat/1.jpg", "test/cat/1.jpg")
    assert fs.read_folder("photos").schema.names == ["basename", "image", "split", "label", "label_name"]
    assert [(row["basename"], row["split"], row["label"], row["label_name"]) for row in read()] == [
        ("test/cat/1", "test", 2, "cat"),
        ("train/ant/1", "train", 0, "ant"),
        ("train/cat/1", "train", 2, "cat"),
        ("val/bee/1", "val", 1, "bee"),
        ("val/cat/1", "val", 2, "cat"),
    ]


@pytest.mark.parametrize("split", ["val", "valid", "validation", "test", "dev", "val2017"])
def test_splits_without_classes(split):
    make("train/a.jpg", f"{split}/b.jpg")
    assert fs.read_folder("photos").schema.names == ["basename", "image", "split"]
    assert {row["basename"]: row["split"] for row in read()} == {"train/a": "train", f"{split}/b": split}


def test_a_class_named_train_is_no_split():
    make("bus/1.jpg", "train/1.jpg")
    assert "split" not in fs.read_folder("photos").schema.names
    assert [(row["label"], row["label_name"]) for row in read()] == [(0, "bus"), (1, "train")]


def test_an_untidy_folder_gives_every_real_file_once_and_imports():
    long = "n" * 150
    real = {
        "cat/UPPER": "cat/UPPER.JPG",
        "cat/a.b.c": "cat/a.b.c.jpg",
        f"cat/{long}": f"cat/{long}.jpeg",
        "cat/x.jpg": "cat/x.jpg",
        "cat/x.png": "cat/x.png",
        "dog/100% #1 é*": "dog/100% #1 é*.jpg",
        "dog/x": "dog/x.jpg",
    }
    make(*real.values(), ".DS_Store", "LICENSE.txt", "cat/.DS_Store", "cat/._x.jpg", "dog/Thumbs.db")
    make(".ipynb_checkpoints/x.jpg")
    Path("photos/dog/loop").symlink_to("..")
    expected = [(name, content(path), int(name.startswith("dog"))) for name, path in real.items()]
    assert [(row["basename"], row["image"], row["label"]) for row in read()] == expected

    fs.write(fs.read_folder("photos"), "data")
    assert rows("SELECT basename, image, label FROM 'data'") == expected
    assert ferroload.Dataset.open("data").read_many(range(len(real))) == [image for _, image, _ in expected]


@pytest.mark.parametrize("extension", ["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"])
def test_image_extensions(extension):
    make(f"a.{extension}")
    assert [row["basename"] for row in read()] == ["a"]


def test_links_to_files_and_class_folders_are_followed(tmp_path):
    make("one.jpg", "dogs/two.jpg", root="store")
    Path("photos/cat").mkdir(parents=True)
    Path("photos/cat/1.jpg").symlink_to(tmp_path / "store/one.jpg")
    Path("photos/dog").symlink_to(tmp_path / "store/dogs")
    assert [(row["basename"], row["image"]) for row in read()] == [
        ("cat/1", content("one.jpg")),
        ("dog/two", content("dogs/two.jpg")),
    ]


def test_files_are_read_late():
    make(*(f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(9)))
    session = fs.Session()
    with measure() as io:
        session.register("photos", fs.read_folder("photos"))
        assert tuples(session.sql("SELECT count(image) FROM photos")) == [(18,)]
        last = tuples(session.sql("SELECT image FROM photos WHERE label = 0 ORDER BY basename DESC LIMIT 1"))
    assert (last, io.blobs) == ([(content("cat/8.jpg"),)], 1)


def test_a_loader_reads_a_folder_without_importing_it():
    make("cat/1.jpg", "dog/1.jpg")
    (batch,) = fs.Loader(fs.read_folder("photos"), batch_size=2, decode={"image": fs.Image(4)}, output="numpy")
    assert (batch["image"].shape, batch["label"].tolist()) == ((2, 3, 4, 4), [0, 1])


def test_a_file_that_has_gone_is_named():
    make("cat/1.jpg", "cat/gone.jpg")
    query = fs.read_folder("photos")
    Path("photos/cat/gone.jpg").unlink()
    with pytest.raises(fs.NotFoundError, match="gone"):
        query.to_arrow()


@pytest.mark.parametrize(("before", "after"), [(b"ab", b"abc"), (b"ab", b"a"), (b"", b"a")])
def test_a_file_whose_size_has_changed_is_named(before, after):
    put("a.jpg", before)
    query = fs.read_folder("photos")
    assert tuples(query) == [("a", before)]
    put("a.jpg", after)
    with pytest.raises(fs.CorruptError, match=r"a\.jpg: it has changed"):
        query.to_arrow()


def test_a_missing_folder():
    with pytest.raises(fs.NotFoundError, match="nowhere"):
        read("nowhere")


def test_real_photos_import_unchanged(sample_files):
    paths = sorted((sample_files / "flowers").glob("*/*.jpg"))
    fs.write(fs.read_folder(sample_files / "flowers"), "flowers")
    assert column("SELECT image FROM 'flowers'") == [path.read_bytes() for path in paths]
    assert column("SELECT label_name FROM 'flowers'") == [path.parent.name for path in paths]


def test_a_stray_folder_beside_splits_is_named(tmp_path):
    for top in ("train", "val", "previews"):
        (tmp_path / "photos" / top / "cat").mkdir(parents=True)
        (tmp_path / "photos" / top / "cat" / "a.jpg").write_bytes(b"x")
    with pytest.raises(fs.ArgumentError, match="look like splits, but 'previews' does not"):
        fs.read_folder("photos")


def test_classes_that_only_start_like_splits():
    make("test_tube/1.jpg", "train_station/1.jpg")
    assert [row["label_name"] for row in read()] == ["test_tube", "train_station"]


def test_a_class_is_one_however_its_accents_are_stored():
    make("train/café/1.jpg", f"val/{unicodedata.normalize('NFD', 'café')}/1.jpg")
    assert [(row["label"], row["label_name"]) for row in read()] == [(0, "café")] * 2


def test_files_of_one_stem_in_different_kinds_are_one_sample():
    make("a.jpg", "a.WAV", "a.mp4", "b.flac", "c.webm")
    assert fs.read_folder("photos").schema.names == ["basename", "image", "audio", "video"]
    assert tuples(fs.read_folder("photos")) == [
        ("a", content("a.jpg"), content("a.WAV"), content("a.mp4")),
        ("b", None, content("b.flac"), None),
        ("c", None, None, content("c.webm")),
    ]


def test_two_files_of_one_stem_and_kind_share_only_the_stem_s_sidecar():
    make("x.jpg", "x.png", "x.wav")
    put("x.txt", "all")
    put("x.png.caption", "one")
    assert [(row["basename"], row["image"] or row["audio"], row["text"], row["caption"]) for row in read()] == [
        ("x.jpg", content("x.jpg"), "all", None),
        ("x.png", content("x.png"), "all", "one"),
        ("x.wav", content("x.wav"), "all", None),
    ]


def test_sidecars_become_columns():
    make("a.jpg", "b.v2.jpg", "c.jpg")
    put("a.txt", "\ufeffa cat\r\n")
    put("b.v2.TXT", "two\nlines\n".encode("utf-16"))
    put("a.de.txt", "eine Katze")
    put("a.cls", "7\n")
    put("a.npy", b"\x93NUMPY")
    put("a.json", '{"score": 1, "box": {"x": 1}}')
    put("b.v2.json", json.dumps({"score": 0.1 + 0.2, "box": {"y": [2]}, "ok": True}))
    put("README.md", "no sample's")
    table = fs.read_folder("photos").to_arrow().drop_columns("image")
    assert table.to_pydict() == {
        "basename": ["a", "b.v2", "c"],
        "npy": [b"\x93NUMPY", None, None],
        "label": [7, None, None],
        "text": ["a cat", "two\nlines", None],
        "de": ["eine Katze", None, None],
        "score": [1.0, 0.1 + 0.2, None],
        "box": [{"x": 1, "y": None}, {"x": None, "y": [2]}, None],
        "ok": [None, True, None],
    }
    assert fs.read_folder("photos", sidecars=False).schema.names == ["basename", "image"]


def test_json_as_python_writes_it():
    make("a.jpg")
    put("a.json", json.dumps({"nan": math.nan, "far": -math.inf, "id": 2**64 - 1, "hash": 2**127 + 1, "face": "😀"}))
    (row,) = read()
    assert math.isnan(row["nan"])
    assert (row["far"], row["id"], row["hash"], row["face"]) == (-math.inf, 2**64 - 1, str(2**127 + 1), "😀")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.json", b'{\n"a": 1,\n"b" 2}', "line 3 is not valid JSON"),
        ("a.json", b"[" * 100_000, "32 levels of nesting"),
        ("a.json", rb'{"path": "C:\data"}', "each backslash doubled"),
        ("a.txt", b"ok\ncaf\xe9", "line 2 is not UTF-8"),
        ("a.txt", b"x" * (9 << 20), "over 8 MiB"),
    ],
    ids=["syntax", "depth", "escape", "encoding", "size"],
)
def test_a_bad_sidecar_is_named_and_can_be_kept_raw(name, data, cause):
    make("a.jpg")
    put(name, data)
    with pytest.raises(fs.Error, match=f"photos/{name}: .*{cause}.*raw"):
        read()
    assert read(raw=name[1:])[0][name[2:]] == data


def test_two_sidecars_for_one_cell():
    make("a.jpg")
    put("a.txt", "one")
    put("a.jpg.txt", "two")
    with pytest.raises(fs.ArgumentError, match=r"a\.jpg\.txt and a\.txt"):
        read()


def test_keys_that_a_write_would_drop_get_other_names():
    make("a.jpg")
    put("a.json", '{"sample_id": 7, "image_len": 8, "Basename": "b"}')
    with pytest.warns(fs.DataWarning, match="is taken"):
        fs.write(fs.read_folder("photos"), "data")
    assert rows("SELECT basename, sample_id_1, image_len_1, basename_1 FROM 'data'") == [("a", 7, 8, "b")]


def test_a_name_that_is_not_utf8_matters_only_for_media():
    make("a.jpg")
    Path(os.fsdecode(b"photos/notes\xff.doc")).touch()
    assert len(read()) == 1
    Path(os.fsdecode(b"photos/b\xff.jpg")).touch()
    with pytest.raises(fs.ArgumentError, match="not UTF-8"):
        read()


def test_a_folder_without_media():
    put("notes.txt", "x")
    with pytest.raises(fs.NotFoundError, match="no images, audio or video"):
        read()


@pytest.mark.parametrize("seed", range(5))
def test_every_media_file_comes_once(seed):
    rng = random.Random(seed)
    parts = (["", "k/", "k/d.e/", "l/"], ["a", "a.b", "b", "é"], [".jpg", ".PNG", ".wav", ".mp3", ".mp4"])
    names = {"".join(map(rng.choice, parts)) for _ in range(30)}
    make(*names)
    found = read()
    blobs = [row[kind] for row in found for kind in ("image", "audio", "video") if row.get(kind)]
    assert sorted(blobs) == sorted(map(content, names))
    assert len({row["basename"] for row in found}) == len(found)
