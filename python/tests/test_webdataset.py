"""`fs.read_webdataset`."""

import gzip
import json
import random
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.queries import measure, tuples
from support.sources import content, make_tar, put, tar_bytes

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")
plain_and_compressed = pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])


def read(urls="a.tar", **options):
    return list(fs.read_webdataset(urls, **options).rows())


def names(urls):
    return [row["basename"] for row in read(urls)]


@plain_and_compressed
def test_fields_become_columns(compressed):
    members = [
        *["x.jpg", "x.seg.png", ("x.cls", "3\n"), ("x.txt", "a cat"), ("x.json", '{"w": 1, "tags": ["a"]}')],
        *["d.e/y.PNG", ("d.e/y.json", '{"w": 1.5, "url": null}'), ("d.e/y.info.json", '{"k": 1}'), ("d.e/y.npy", "")],
        *["z.flac", ("z.txt.gz", gzip.compress(b"packed")), ("z.nii.gz", b"as it is")],
    ]
    make_tar("a.tar", members, compressed=compressed)
    assert fs.read_webdataset("a.tar").to_arrow().to_pydict() == {
        "basename": ["x", "d.e/y", "z"],
        "image": [content("x.jpg"), content("d.e/y.PNG"), None],
        "seg": [content("x.seg.png"), None, None],
        "audio": [None, None, content("z.flac")],
        "npy": [None, b"", None],
        "nii_gz": [None, None, b"as it is"],
        "label": [3, None, None],
        "text": ["a cat", None, None],
        "txt_gz": [None, None, "packed"],
        "w": [1.0, 1.5, None],
        "tags": [["a"], None, None],
        "url": [None, None, None],
        "info": [None, {"k": 1}, None],
    }


def test_two_images_in_a_sample_are_named_by_their_extensions():
    make_tar("a.tar", ["x.jpg"])
    make_tar("b.tar", ["y.png", "y.jpg"])
    assert read(["a.tar", "b.tar"]) == [
        {"basename": "x", "jpg": content("x.jpg"), "png": None},
        {"basename": "y", "jpg": content("y.jpg"), "png": content("y.png")},
    ]


@pytest.mark.parametrize("seed", range(10))
def test_no_blob_is_lost_whatever_the_fields_are_called(seed):
    rng = random.Random(seed)
    fields = ["jpg", "png", "jpg.png", "image.npy", "image", "image_len", "png.wav", "0.jpg", "image_0", "basename"]
    members = [f"{key}.{field}" for key in "abc" for field in rng.sample(fields, 5)]
    make_tar("a.tar", members)
    fs.write(fs.read_webdataset("a.tar"), "data")
    blobs = [value for row in tuples(fs.sql("FROM 'data'")) for value in row if isinstance(value, bytes)]
    assert sorted(blobs) == sorted(map(content, members))


@plain_and_compressed
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("seed", range(3))
def test_any_names_in_any_order(seed, format, compressed):
    rng = random.Random(seed)
    folders = ["", "./", "d/", "./é.v2/", "long" * 30 + "/"]
    stems = ["k", "né", "w" * 80] + ([] if format == tarfile.USTAR_FORMAT else ["w" * 97, "ü" * 150])
    keys = [f"{rng.choice(folders)}{rng.choice(stems)}{i}" for i in range(40)]
    members = [(f"{key}.{field}", f"{key}{field}" * 9) for key in keys for field in ("jpg", "seg.png", "txt")]
    members = [member for member in members if rng.random() < 0.8]
    if seed:
        rng.shuffle(members)
    make_tar("a.tar", members, format, compressed)

    stored, expected = dict(members), {}
    for name, _ in members:
        key = next(key for key in keys if name.startswith(f"{key}."))
        image, seg, text = (stored.get(f"{key}.{field}") for field in ("jpg", "seg.png", "txt"))
        expected[key] = (key.removeprefix("./"), image and image.encode(), seg and seg.encode(), text)
    query = fs.read_webdataset("a.tar")
    assert (tuples(query), query.count()) == (list(expected.values()), len(expected))


def test_ways_to_name_shards():
    for number in (8, 9, 10):
        make_tar(f"s [1]/p-{number:03}.tar", [f"{number}.jpg"])
    make_tar("t/z.tgz", ["z.jpg"], compressed=True)
    put("t/z.tar.idx", "{}", root=".")
    assert names("s [1]") == names("s [1]/p-{008..010}.tar") == names("*/p-*.tar") == ["8", "9", "10"]
    assert names("s [1]/p-{010,008}.tar") == ["10", "8"]
    assert names([Path("t/z.tgz"), "s [1]/p-009.tar", "t/*"]) == ["z", "9"]
    assert names(Path("t/z.tgz").absolute().as_uri()) == ["z"]


@pytest.mark.parametrize(
    ("urls", "error", "cause"),
    [
        ("p-{0..1}.tar", fs.NotFoundError, r"p-1\.tar does not exist"),
        ("q*.tar", fs.NotFoundError, "no file matches"),
        ("empty", fs.NotFoundError, "holds no tar files"),
        ("p-{0..99999}{0..99999}.tar", fs.ArgumentError, "more than 1000000 files"),
        ([], fs.ArgumentError, "empty"),
    ],
)
def test_shards_that_are_not_there(urls, error, cause):
    make_tar("p-0.tar", ["a.jpg"])
    Path("empty").mkdir()
    with pytest.raises(error, match=cause):
        read(urls)


def test_plain_gzip_and_zstd_shards_together():
    make_tar("train-0.tar", ["a.jpg"])
    make_tar("train-1.tar", ["a.png"], compressed=True)
    put("val-0.tar.zst", pa.compress(tar_bytes(["b.jpg"]), "zstd", asbytes=True), root=".")
    assert tuples(fs.read_webdataset(".")) == [
        ("a", content("a.jpg"), "train"),
        ("a", content("a.png"), "train"),
        ("b", content("b.jpg"), "val"),
    ]


def test_tars_joined_end_to_end():
    put("a.tar", tar_bytes(["a.jpg"]) + tar_bytes(["b.jpg"]), root=".")
    assert names("a.tar") == ["a", "b"]


def test_clutter_is_left_out_and_other_files_are_counted():
    make_tar("a.tar", ["./._x.jpg", "x.jpg", "__MACOSX/x.jpg", "d/.DS_Store", "__meta__/a.json", "LICENSE", ".d/y.jpg"])
    with pytest.warns(fs.DataWarning, match=r"left out: 'LICENSE' in \S*, '\.d/y\.jpg' in \S*a\.tar$"):
        assert names("a.tar") == ["x"]


def test_blobs_of_a_plain_tar_are_read_late_even_beside_a_dataset():
    make_tar("a.tar", [member for i in range(50) for member in (f"{i}.jpg", (f"{i}.cls", str(i)))])
    session = fs.Session()
    fs.write("SELECT X'07' AS image, 1 AS label", "data")
    with measure() as io:
        session.register("tars", fs.read_webdataset("a.tar"))
        both = "SELECT image, label FROM tars UNION ALL SELECT image, label * 100 FROM 'data'"
        found = tuples(session.sql(f"SELECT image FROM ({both}) ORDER BY label DESC LIMIT 2"))
    assert (found, io.blobs) == ([(b"\x07",), (content("49.jpg"),)], 2)


@plain_and_compressed
def test_a_loader_reads_tars(compressed):
    make_tar("a.tar", ["a.jpg", ("a.cls", "4"), "b.jpg", ("b.cls", "5")], compressed=compressed)
    (batch,) = fs.Loader(fs.read_webdataset("a.tar"), batch_size=2, decode={"image": fs.Image(4)}, output="numpy")
    assert (batch["image"].shape, batch["label"].tolist()) == ((2, 3, 4, 4), [4, 5])


def test_json_that_changes_between_shards():
    make_tar("a.tar", [("a.json", '{"id": 1, "n": 1}'), ("a.cls", "1")])
    make_tar("b.tar", [("b.json", '{"id": "x", "n": 0.5, "new": [1]}'), ("b.cls", "cat")])
    assert tuples(fs.read_webdataset("*.tar")) == [("a", "1", "1", 1.0, None), ("b", "cat", "x", 0.5, [1])]


def test_json_keyed_by_data_stays_json():
    values = [{f"id{i}-{k}": k for k in range(600)} for i in range(2)]
    make_tar("a.tar", [(f"{i}.json", json.dumps(value)) for i, value in enumerate(values)])
    assert [json.loads(row["json"]) for row in read()] == values


def test_only_the_part_that_is_keyed_by_data_stays_json():
    values = [
        {"n": i, "map": {f"{i}-{k}": {"x": 1, "y": 2} for k in range(300)}, "list": [{str(i): 1}] * 2}
        for i in range(70)
    ]
    make_tar("a.tar", [(f"{i}.json", json.dumps(value)) for i, value in enumerate(values)])
    assert [{"n": row["n"], "map": json.loads(row["map"]), "list": json.loads(row["list"])} for row in read()] == values


def test_a_bad_member_is_named_and_can_be_kept_raw():
    make_tar("a.tar", [("a.json", "{}"), ("b.json", "{oops")])
    with pytest.raises(fs.CorruptError, match=r"a\.tar: 'b\.json': line 1 is not valid JSON"):
        read()
    assert [row["json"] for row in read(raw=["json"])] == [b"{}", b"{oops"]


WHOLE = tar_bytes([("a.jpg", b"1" * 600), ("b.jpg", b"2" * 600)])


def lone_header(name, **fields):
    header = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(header, field, value)
    return header.tobuf(tarfile.GNU_FORMAT)


BAD = {
    "cut in a member": (WHOLE[:2200], "truncated"),
    "cut in a header": (WHOLE[:1600], "truncated"),
    "cut gzip": (gzip.compress(WHOLE)[:-12], "truncated or damaged"),
    "gzip of a cut tar": (gzip.compress(WHOLE[:2200]), "truncated"),
    "damaged header": (WHOLE[:1540] + b"?" + WHOLE[1541:], "header at byte 1536 is damaged"),
    "web page": (b"<html>" * 200, "not a tar file"),
    "empty": (b"", "too short"),
    "repeated member": (tar_bytes(["a.jpg", "b.jpg", "./a.JPG"]), r"'a\.jpg' twice"),
    "link": (lone_header("a.jpg", type=tarfile.SYMTYPE, linkname="/etc/passwd"), "is a link"),
    "huge name": (lone_header("x", type=tarfile.GNUTYPE_LONGNAME, size=2**40), "name or attributes take"),
    "huge member": (lone_header("a.jpg", size=2**62), "truncated"),
    "bomb": (gzip.compress(lone_header("a.jpg", size=2**33)), "250 times its size"),
    "text bomb": (tar_bytes([("a.txt.gz", gzip.compress(bytes(20 << 20), 1))]), "over 8 MiB"),
    "dots in keys": (tar_bytes([(f"a.{i}.jpg", "") for i in range(300)]), "ends at the first dot"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_tars_are_refused_before_any_row(name):
    data, cause = BAD[name]
    put("a.tar", data, root=".")
    with pytest.raises(fs.Error, match=rf"a\.tar: .*{cause}"):
        fs.read_webdataset("a.tar")


def test_a_tar_cut_between_members():
    put("a.tar", WHOLE[:1536], root=".")
    with pytest.warns(fs.DataWarning, match="cut short"):
        assert names("a.tar") == ["a"]


def test_a_tar_that_is_replaced_after_it_was_read():
    make_tar("a.tar", ["a.jpg"])
    query = fs.read_webdataset("a.tar")
    make_tar("a.tar", [f"{i}.jpg" for i in range(20)])
    with pytest.raises(fs.CorruptError, match="has changed"):
        query.to_arrow()
