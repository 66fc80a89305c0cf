"""Metadata files, joined on to a folder's media."""

import json
import random
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.queries import measure, rows
from support.sources import content, make, put

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")


def columns(*names, **options):
    table = fs.read_folder("photos", **options).to_arrow()
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def put_lines(name, records):
    put(name, "".join(json.dumps(record) + "\n" for record in records))


def put_parquet(name, **values):
    pq.write_table(pa.table(values), put(name, b""))


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "parquet", "CSV"])
def test_rows_are_joined_by_name_and_not_by_position(kind):
    make("a.jpg", "images/b.jpg")
    name = f"metadata.{kind}"
    if kind == "parquet":
        put_parquet(name, file_name=["images/b.jpg", "a.jpg"], n=[2, 1])
    elif kind == "jsonl":
        put_lines(name, [{"file_name": "images/b.jpg", "n": 2}, {"n": 1, "file_name": "a.jpg"}])
    else:
        put(name, "file_name,n\nimages/b.jpg,2\na.jpg,1\n".replace(",", "\t" if kind == "tsv" else ","))
    with measure() as io:
        query = fs.read_folder("photos")
    assert (query.schema.names, io.blobs) == (["basename", "image", "n"], 0)
    assert columns("image", "n") == [(content("a.jpg"), 1), (content("images/b.jpg"), 2)]
    assert "n" not in fs.read_folder("photos", metadata=False).schema.names


def test_each_split_has_its_own_file_and_their_columns_are_widened():
    make("train/a.jpg", "val/a.jpg", "test/a.jpg")
    put("train/metadata.csv", "file_name,Score,zip,note\na.jpg,1,02134,\n")
    put_lines("val/metadata.jsonl", [{"file_name": "a.jpg", "score": 0.5, "box": {"x": 1}, "note": 3}])
    put_parquet("test/metadata.parquet", file_name=["a.jpg"], zip=[10001], box=[{"y": [2.5]}])
    assert columns("split", "Score", "zip", "note", "box") == [
        ("test", None, "10001", None, {"x": None, "y": [2.5]}),
        ("train", 1.0, "02134", None, None),
        ("val", 0.5, None, 3, {"x": 1, "y": None}),
    ]


@pytest.mark.parametrize(("first", "second"), [([1], "text"), (2**53 + 1, 0.5)])
def test_files_that_cannot_be_widened_are_named(first, second):
    make("train/a.jpg", "val/a.jpg")
    put_lines("train/metadata.jsonl", [{"file_name": "a.jpg", "x": first}])
    put_lines("val/metadata.jsonl", [{"file_name": "a.jpg", "x": second}])
    with pytest.raises(fs.ArgumentError, match=r"metadata\.jsonl: column 'x'"):
        fs.read_folder("photos")


def test_a_missing_file_is_an_error_or_is_counted():
    make("a.jpg", "c.jpg")
    put("metadata.csv", "file_name,n\na.jpg,1\nb.jpg,2\n,9\nc.jpg,3\n")
    told = r"metadata\.csv: .*'b\.jpg' on line 3, an empty name on line 4"
    with pytest.raises(fs.NotFoundError, match=told):
        fs.read_folder("photos")
    with pytest.warns(fs.DataWarning, match=told):
        assert columns("basename", "n", on_missing="skip") == [("a", 1), ("c", 3)]


def test_an_omitted_file_keeps_its_row():
    make("a.jpg", "b.jpg", "c.jpg")
    put("metadata.csv", "file_name,n\na.jpg,1\nc.jpg,3\n")
    with pytest.warns(fs.DataWarning, match=r"no metadata row names.*photos/b\.jpg") as caught:
        assert columns("basename", "n") == [("a", 1), ("b", None), ("c", 3)]
    assert caught[0].filename == __file__


def test_backslashes():
    make("images/a.jpg")
    put("metadata.csv", "file_name,n\n.\\images\\a.jpg,1\n")
    with pytest.warns(fs.DataWarning, match="backslashes.*line 2"):
        assert columns("image", "n") == [(content("images/a.jpg"), 1)]


@pytest.mark.parametrize(
    "name", ["./é.jpg", "É.JPG", unicodedata.normalize("NFD", "é.jpg"), "../train/é.jpg", "train/é.jpg", "absolute"]
)
def test_other_spellings_of_a_name(name):
    make("train/é.jpg")
    put("train/metadata.csv", f"file_name,n\n{Path('photos/train/é.jpg').absolute() if name == 'absolute' else name},1")
    assert columns("image", "n") == [(content("train/é.jpg"), 1)]


@pytest.mark.parametrize("name", ["../secret.jpg", "absolute", ".hidden.jpg", "A.jpg"])
def test_no_file_outside_the_listing_and_no_guess_between_two(name):
    make("a.jpg", "a.JPG", ".hidden.jpg", "../secret.jpg")
    put("metadata.csv", f"file_name\n{Path('secret.jpg').absolute() if name == 'absolute' else name}")
    with pytest.raises(fs.NotFoundError, match="line 2"):
        fs.read_folder("photos")


def test_a_file_named_twice_has_two_rows():
    make("a.jpg", "b.jpg")
    put("metadata.csv", "file_name,text\na.jpg,one\nb.jpg,two\na.jpg,three\n")
    with pytest.warns(fs.DataWarning, match="again.*line 4"):
        assert columns("basename", "text") == [("a", "one"), ("a", "three"), ("b", "two")]


def test_further_files_become_blob_columns_and_no_samples():
    make("images/a.jpg", "images/b.jpg", "masks/a.png", "depth/a.npy")
    put(
        "metadata.csv", "mask_file_name,file_name,depth_file_name\nmasks/a.png,images/a.jpg,depth/a.npy\n,images/b.jpg,"
    )
    assert list(fs.read_folder("photos").rows()) == [
        {
            "basename": "images/a",
            "image": content("images/a.jpg"),
            "mask": content("masks/a.png"),
            "depth": content("depth/a.npy"),
        },
        {"basename": "images/b", "image": content("images/b.jpg"), "mask": None, "depth": None},
    ]


def test_pairs_without_a_plain_file_name():
    make("1.jpg", "1.png")
    put_lines("metadata.jsonl", [{"input_file_name": "1.jpg", "output_file_name": "1.png"}])
    assert list(fs.read_folder("photos").rows()) == [
        {"basename": "1", "input": content("1.jpg"), "output": content("1.png")}
    ]


def test_a_note_that_looks_like_a_file_column():
    make("a.jpg")
    put("metadata.csv", "file_name,original_file_name\na.jpg,IMG_1.HEIC")
    with pytest.warns(fs.DataWarning, match="original_file_name"):
        assert columns("original_file_name") == [("IMG_1.HEIC",)]


def test_bytes_in_a_metadata_file_are_never_taken_for_a_path():
    make("a.jpg", "../secret.jpg")
    forged = b"\x01" + bytes(Path("secret.jpg").absolute()) + len(content("../secret.jpg")).to_bytes(8, "big")
    put_parquet("metadata.parquet", file_name=["a.jpg"], extra=pa.array([forged], pa.large_binary()))
    fs.write(fs.read_folder("photos"), "data")
    assert columns("extra") == rows("SELECT extra FROM 'data'") == [(forged,)]


@pytest.mark.parametrize("labels", [("cat", "dog"), (0, 1), (0.0, 1.0), ("cat", "")])
def test_labels_that_agree_with_the_class_folders(labels):
    make("train/cat/1.jpg", "train/dog/1.jpg")
    put("metadata.csv", "file_name,Label,split\ntrain/cat/1.jpg,{},train\ntrain/dog/1.jpg,{},train".format(*labels))
    assert fs.read_folder("photos").schema.names == ["basename", "image", "split", "label", "label_name"]
    assert columns("label", "label_name") == [(0, "cat"), (1, "dog")]


@pytest.mark.parametrize("labels", [("cat", "wolf"), (0, 5), (0.0, 0.5)])
def test_labels_that_differ_from_the_class_folders_keep_their_name(labels):
    make("cat/1.jpg", "dog/1.jpg")
    put("metadata.csv", "file_name,label\ncat/1.jpg,{}\ndog/1.jpg,{}".format(*labels))
    with pytest.warns(fs.DataWarning, match=r"1\.jpg: its label is not that of its folder"):
        assert columns("label", "folder_label", "folder_label_name") == [(labels[0], 0, "cat"), (labels[1], 1, "dog")]


def test_class_names_that_nearly_match():
    make("a.jpg", "b.jpg", "c.jpg")
    names = ["café", unicodedata.normalize("NFD", " café "), "Café."]
    put_lines(
        "metadata.jsonl", [{"file_name": f"{f}.jpg", "label": name} for f, name in zip("abc", names, strict=True)]
    )
    with pytest.warns(fs.DataWarning, match=r"c\.jpg: .*'Café\.' and 'café' count as two classes"):
        assert columns("label") == [("café",), ("café",), ("Café.",)]


def test_two_metadata_files_in_one_folder():
    make("a.jpg")
    put("metadata.csv", "file_name\na.jpg")
    put("metadata.tsv", "file_name\na.jpg")
    with pytest.raises(fs.ArgumentError, match=r"metadata\.tsv: metadata\.csv is beside it"):
        fs.read_folder("photos")


def test_fields_and_types_that_change_late_in_a_jsonl_file():
    count = 10_000
    make("a.jpg")
    records = [{"file_name": "a.jpg", "n": i, "id": i, "box": [i], "any": {"k": 1}} for i in range(count)]
    put_lines(
        "metadata.jsonl", [*records, {"file_name": "a.jpg", "n": 0.5, "id": "x", "box": [0.5], "any": 1, "new": 1}]
    )
    with pytest.warns(fs.DataWarning) as caught:
        found = columns("n", "id", "box", "any", "new")
    assert [found[7], found[-1]] == [(7.0, "7", [7.0], '{"k":1}', None), (0.5, "x", [0.5], "1", 1)]
    assert sum(f"line {count + 1}: column" in str(warning.message) for warning in caught) == 2


def random_value(rng, shape):
    if rng.random() < 0.15:
        return None
    if isinstance(shape, list):
        return [random_value(rng, shape[0]) for _ in range(rng.randrange(3))]
    if isinstance(shape, dict):
        return {key: random_value(rng, inner) for key, inner in shape.items()}
    text = "".join(rng.choices('a é"\\\n\u2028😀', k=4))
    return {int: rng.getrandbits(63), float: rng.gauss(0, 1e9), bool: rng.random() < 0.5, str: text}[shape]


@pytest.mark.parametrize("seed", range(5))
def test_jsonl_values_come_back_exactly(seed):
    rng = random.Random(seed)
    shape = {"i": int, "f": float, "s": str, "l": [[float]], "o": {"b": bool, "p": [{"q": int, "r": str}]}}
    records = [{key: random_value(rng, inner) for key, inner in shape.items()} for _ in range(40)]
    make(*(f"{i:02}.jpg" for i in range(40)))
    lines = [json.dumps({"file_name": f"{i:02}.jpg"} | r, ensure_ascii=seed % 2 == 0) for i, r in enumerate(records)]
    put("metadata.jsonl", "\r\n".join(rng.sample(lines, len(lines))))
    fs.write(fs.read_folder("photos"), "data")
    assert list(fs.sql("SELECT i, f, s, l, o FROM 'data'").rows()) == records


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"file_name": "a.jpg"}\n\n{"file_name": "a.jpg"\n', "line 3 is not valid JSON"),
        ('{"file_name": "a.jpg"}\n7\n', "line 2 is '7', and not a JSON object"),
        ('{"image": "a.jpg"}', "no column file_name; it has 'image'"),
        ("", "it is empty"),
    ],
)
def test_bad_jsonl(text, cause):
    make("a.jpg")
    put("metadata.jsonl", text)
    with pytest.raises(fs.Error, match=rf"metadata\.jsonl: .*{cause}"):
        fs.read_folder("photos")
