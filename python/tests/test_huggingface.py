"""`fs.read_huggingface`."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.files import save
from support.processes import run
from support.queries import rows, tuples
from support.sources import content, make, put

MEDIA = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def media(*names):
    return pa.array([name and {"bytes": content(name), "path": name} for name in names], MEDIA)


def classes(*names):
    return {"_type": "ClassLabel", "names": list(names)}


def write(path, features=None, **columns):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), put(path, b"", root="."), row_group_size=2)


def read(path="hub"):
    return fs.read_huggingface(path).to_arrow().to_pydict()


def test_media_become_modalities_and_class_names_are_kept():
    features = {"label": classes("cat", "dog"), "coarse": classes("pet"), "tags": {"feature": classes("a", "b")}}
    write(
        "hub/data/train-00000-of-00001.parquet",
        features,
        image=media("x/a.b.jpg", None, "c.png"),
        mask=media("m.png", "n.png", None),
        label=[1, -1, 0],
        coarse=pa.array([0, 0, None], pa.int8()),
        tags=[[1, 0], [], None],
    )
    assert read() == {
        "basename": ["x/a.b", None, "c"],
        "image": [content("x/a.b.jpg"), None, content("c.png")],
        "mask": [content("m.png"), content("n.png"), None],
        "mask_path": ["m.png", "n.png", None],
        "label": [1, None, 0],
        "label_name": ["dog", None, "cat"],
        "coarse": [0, 0, None],
        "coarse_name": ["pet", "pet", None],
        "tags": [[1, 0], [], None],
        "tags_name": [["b", "a"], [], None],
        "split": ["train"] * 3,
    }
    fs.write(fs.read_huggingface("hub"), "data")
    assert rows("SELECT image, label_name FROM 'data' WHERE label = 0") == [(content("c.png"), "cat")]


def test_a_folder_of_save_to_disk_keeps_its_media_classes_and_splits():
    about = {"huggingface": json.dumps({"info": {"features": {"label": classes("cat", "dog")}}})}
    for split, names in (("train", ["a.jpg", "b.jpg", "c.jpg"]), ("extra", ["d.jpg"])):
        stored = pa.table({"image": media(*names), "label": [1, 0, 1][: len(names)]}, metadata=about)
        stream = Path(save("a.arrows", stored, max_chunksize=2)).read_bytes()
        save(f"saved/{split}/data-00000-of-00001.arrow", stream)
        save(f"saved/{split}/cache-5f2a.arrow", {"indices": [1]})
        save(f"saved/{split}/state.json", "{}")
    expected = {
        "basename": list("dabc"),
        "image": [content(f"{name}.jpg") for name in "dabc"],
        "label": [1, 1, 0, 1],
        "label_name": ["dog", "dog", "cat", "dog"],
        "split": ["extra", "train", "train", "train"],
    }
    assert (read("saved"), fs.read_huggingface("saved").count()) == (expected, 4)
    run("from ferrosql.cli import main; sys.exit(main(['import', 'saved', 'data']))")
    assert fs.sql("SELECT * EXCLUDE (sample_id, image_len) FROM 'data'").to_arrow().to_pydict() == expected


def test_any_columns_can_be_read_alone():
    write("hub/train.parquet", {"label": classes("cat")}, image=media("a.jpg", "b.jpg", "c.jpg"), label=[0] * 3)
    session, whole = fs.Session(), read()
    session.register("hub", fs.read_huggingface("hub"))
    for name, values in whole.items():
        assert session.sql(f"SELECT {name} FROM hub").to_arrow()[0].to_pylist() == values
    assert tuples(session.sql("SELECT count(*), sum(1) FROM hub")) == [(3, 3)]


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("data/validation-00001-of-00002-8f3a.parquet", "validation"),
        ("data/test.clean-00000-of-00001.parquet", "test.clean"),
        ("data/unlabeled-00000-of-00001.parquet", "unlabeled"),
        ("default/partial-train/0000.parquet", "train"),
        ("test/data-00000-of-00001.parquet", "test"),
        ("cifar10-train.parquet", "train"),
        ("test_runs/contest.parquet", None),
    ],
)
def test_splits(path, split):
    write(f"hub/{path}", n=[1])
    assert read().get("split") == read(f"hub/{path}").get("split") == (split and [split])


def test_files_that_list_their_classes_differently():
    write("hub/a.parquet", {"label": classes("crane", "dog", "crane")}, label=[0, 1, 2])
    write("hub/b.parquet", {"label": classes("ant", "dog")}, label=[0, 1])
    write("hub/c.parquet", label=[1])
    assert read("hub/*.parquet") == {
        "label": [0, 1, 2, 3, 1, 1],
        "label_name": ["crane", "dog", "crane", "ant", "dog", "dog"],
    }


def test_files_whose_columns_differ_are_widened():
    write("hub/a.parquet", n=pa.array([1], pa.int32()), id=[7], box=[{"x": [1]}], note=[None], image=media("a.jpg"))
    no_paths = pa.array([{"path": None, "bytes": b"b"}])
    write("hub/b.parquet", id=["x"], n=[1.5], box=[{"y": "y", "x": [0.5]}], note=["n"], new=[True], image=no_paths)
    assert read() == {
        "basename": ["a", None],
        "n": [1.0, 1.5],
        "id": ["7", "x"],
        "box": [{"x": [1.0], "y": None}, {"x": [0.5], "y": "y"}],
        "note": [None, "n"],
        "image": [content("a.jpg"), b"b"],
        "new": [None, True],
    }


@pytest.mark.parametrize(("first", "second", "blamed"), [([[1]], ["x"], "b"), ([2**53 + 1], [0.5], "a")])
def test_columns_that_cannot_be_widened_without_loss(first, second, blamed):
    write("hub/a.parquet", x=first)
    write("hub/b.parquet", x=second)
    with pytest.raises(fs.ArgumentError, match=rf"hub/{blamed}\.parquet: column 'x'"):
        read()


def test_the_file_s_own_columns_keep_their_names():
    write("hub/train.parquet", image=media("a.jpg"), basename=["mine"], split=["own"], sample_id=[9])
    assert read() == {
        "image": [content("a.jpg")],
        "image_path": ["a.jpg"],
        "basename": ["mine"],
        "split": ["own"],
        "sample_id_1": [9],
        "split_1": ["train"],
    }


def test_a_row_with_only_a_path_is_read_from_below_its_folder():
    make("images/a.jpg", root="hub")
    write("hub/a.parquet", image=pa.array([{"path": "images/a.jpg"}, {"bytes": b"b"}, {}], MEDIA))
    assert read()["image"] == [content("images/a.jpg"), b"b", None]


@pytest.mark.parametrize("path", ["../secret.jpg", "absolute", "token"])
def test_no_other_file_is_read(path, tmp_path):
    make("secret.jpg", "hub/token", root=".")
    path = str(tmp_path / "secret.jpg") if path == "absolute" else path
    write("hub/a.parquet", image=pa.array([{"path": path}], MEDIA))
    with pytest.raises(fs.AccessError, match=r"a\.parquet: column 'image'"):
        read()


def test_links_into_a_download_cache_keep_their_names(tmp_path):
    write("blobs/5f3a", n=[1])
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub/train.parquet").symlink_to("../blobs/5f3a")
    assert read() == read("hub/train.parquet") == read("hub/*") == {"n": [1], "split": ["train"]}


def test_a_class_without_a_name():
    write("hub/a.parquet", {"label": classes("cat")}, label=[0, 4])
    with pytest.raises(fs.CorruptError, match=r"a\.parquet: column 'label': it holds the class 4"):
        read()


def test_a_file_that_is_not_parquet():
    put("hub/a.parquet", "version https://git-lfs.github.com/spec/v1", root=".")
    with pytest.raises(fs.CorruptError, match=r"a\.parquet"):
        read()


def test_two_columns_of_one_name():
    pq.write_table(pa.table([[1], [2]], names=["x", "x"]), "a.parquet")
    with pytest.raises(fs.ArgumentError, match=r"a\.parquet: two columns are named 'x'"):
        read("a.parquet")


def test_other_types_pass_unchanged():
    stored = {
        "id": pa.array([b"0123"], pa.binary(4)),
        "embedding": pa.array([[0.5, 1]], pa.list_(pa.float32(), 2)),
        "at": pa.array([1], pa.timestamp("ms", "UTC")),
    }
    write("a.parquet", **stored)
    assert fs.read_huggingface("a.parquet").to_arrow() == pq.read_table("a.parquet")
