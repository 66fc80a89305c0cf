"""`fs.read_folder` over folders of images."""

from pathlib import Path

import ferroload
import pytest

import ferrosql as fs
from support.pictures import encode, photo
from support.queries import column, measure, rows, tuples

JPEG = encode(photo(8, 8))


def content(name):
    """A valid image that no other file equals."""
    return JPEG + name.encode()


def make(*names, root="photos"):
    for name in names:
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(name))


def read(root="photos"):
    return list(fs.read_folder(root).rows())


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


@pytest.mark.parametrize("split", ["val", "valid", "validation", "test", "dev"])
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
