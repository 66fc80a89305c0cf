"""Which columns a ferroload dataset shows, and under what names."""

import ferroload
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, numbered, write, write_parts, write_samples
from support.queries import column, records, rows


def test_order_and_types():
    row = {"image": b"i", "audio": b"aa", "count": 1, "flag": True, "ratio": 0.5, "title": "t"}
    write("data", [row], ["audio", "image"])
    add_layer("data", "second", [(0, {"mask": b"mmm", "area": 7})], ["mask"])
    add_layer("data", "first", [(0, {"caption": "c"})])
    expected = [
        ("sample_id", pa.int64(), 0),
        ("basename", pa.string(), "s0"),
        ("audio", pa.large_binary(), b"aa"),
        ("audio_len", pa.int64(), 2),
        ("image", pa.large_binary(), b"i"),
        ("image_len", pa.int64(), 1),
        ("count", pa.int64(), 1),
        ("flag", pa.bool_(), True),
        ("ratio", pa.float64(), 0.5),
        ("title", pa.string(), "t"),
        ("mask", pa.large_binary(), b"mmm"),
        ("mask_len", pa.int64(), 3),
        ("area", pa.int64(), 7),
        ("caption", pa.string(), "c"),
    ]
    table = fs.sql("SELECT * FROM 'data'").to_arrow()
    assert [(field.name, field.type, table[field.name][0].as_py()) for field in table.schema] == expected


@pytest.mark.parametrize("value", [77, "text"])
@pytest.mark.parametrize(
    "name", ["sample_id", "basename", "shard", "shard_id", "image_off", "image_len", "image", "Sample_ID", "IMAGE"]
)
def test_metadata_named_like_a_structural_column_gets_a_suffix(name, value):
    write_samples("data", [("a", {"image": b"abc"}, {name: value}), ("b", {"image": b"de"}, {})])
    assert records("SELECT * FROM 'data'") == [
        {"sample_id": 0, "basename": "a", "image": b"abc", "image_len": 3, f"{name}_1": value},
        {"sample_id": 1, "basename": "b", "image": b"de", "image_len": 2, f"{name}_1": None},
    ]
    assert rows(f"SELECT sample_id, image FROM 'data' WHERE {name}_1 = {value!r}") == [(0, b"abc")]


def test_a_clash_in_only_one_part():
    write_parts("data", [[{"image": b"a"}], [{"image": b"bb", "image_len": 99, "shard": "east"}], [{"image_len": 5}]])
    assert rows("SELECT image, image_len, image_len_1, shard_1 FROM 'data'") == [
        (b"a", 1, None, None),
        (b"bb", 2, 99, "east"),
        (None, None, 5, None),
    ]


def test_a_layer_column_named_like_a_structural_column():
    write("data", numbered(2))
    add_layer("data", "extra", [(1, {"sample_id": 50, "shard": "east"})])
    assert rows("SELECT sample_id, sample_id_1, shard_1 FROM 'data'") == [(0, None, None), (1, 50, "east")]


def test_names_that_differ_only_in_case():
    write("data", [{"LABEL": 1, "Label": 2}], [])
    add_layer("data", "extra", [(0, {"label": 3})])
    assert records("SELECT * FROM 'data'") == [
        {"sample_id": 0, "basename": "s0", "LABEL": 1, "Label_1": 2, "label_2": 3}
    ]
    assert rows("SELECT label, label_1, LABEL_2 FROM 'data'") == [(1, 2, 3)]


def test_a_suffix_that_is_taken_hides_no_column():
    write("data", [{"Label": 1, "label": 2, "label_1": 3}], [])
    table = fs.sql("SELECT * FROM 'data'").to_arrow()
    names = table.column_names[2:]
    assert [table[name][0].as_py() for name in names] == [1, 2, 3]
    assert len({name.lower() for name in names}) == 3


def test_a_blob_and_a_scalar_of_one_name_in_base_and_layer():
    write("data", [{"image": b"pixels", "mask": "polygon"}])
    add_layer("data", "extra", [(0, {"mask": b"bitmap", "image": "a cat"})], ["mask"])
    assert rows("SELECT image, image_1, mask, mask_1 FROM 'data'") == [(b"pixels", "a cat", "polygon", b"bitmap")]


@pytest.mark.parametrize("name", ["select", 'a"b', "a.b", "with space", "it's", "größe", "x; DROP TABLE t; --"])
def test_awkward_names_for_scalars_and_blobs(name):
    write("scalar", [{name: 1}, {name: 2}], [])
    write("blob", [{name: b"a"}, {name: b"bb"}], [name])
    escaped = name.replace('"', '""')
    assert records(f"""SELECT "{escaped}" FROM 'scalar' WHERE "{escaped}" > 1""") == [{name: 2}]
    assert records(f"""SELECT "{escaped}" FROM 'blob' ORDER BY "{escaped}_len" DESC LIMIT 1""") == [{name: b"bb"}]


@pytest.mark.parametrize("offset", [0, 7, 512, 1024, -512, 2**40])
def test_offset_and_length_metadata_is_not_a_blob_without_a_member(offset):
    write("data", [{"image": bytes(2000), "span_off": offset, "span_len": 5}])
    assert records("SELECT * EXCLUDE (image) FROM 'data'") == [
        {"sample_id": 0, "basename": "s0", "image_len": 2000, "span_len": 5, "span_off": offset}
    ]


def test_offset_and_length_metadata_of_other_types():
    write("data", [{"cut_off": 0.5, "cut_len": "long"}], [])
    assert rows("SELECT cut_off, cut_len FROM 'data'") == [(0.5, "long")]


def test_a_modality_that_was_never_declared_is_a_blob():
    write("data", [{"image": blob(0)}, {"image": blob(1), "depth": b"deep"}])
    assert fs.sql("SELECT * FROM 'data'").schema.names == [
        "sample_id",
        "basename",
        "image",
        "image_len",
        "depth",
        "depth_len",
    ]
    assert rows("SELECT depth, depth_len FROM 'data'") == [(None, None), (b"deep", 4)]


def test_a_layer_modality_that_was_never_declared_is_a_blob():
    write("data", numbered(2))
    add_layer("data", "extra", [(1, {"depth": b"deep"})])
    assert column("SELECT depth FROM 'data'") == [None, b"deep"]


def test_a_declared_modality_without_a_column_is_null():
    write("data", numbered(2), ["audio", "image"])
    assert rows("SELECT audio, audio_len FROM 'data'") == [(None, None)] * 2
    assert fs.sql("SELECT audio FROM 'data'").schema.types == [pa.large_binary()]


@pytest.mark.parametrize("kind", ["tensor", "scalar", "annotation"])
@pytest.mark.parametrize("codec", ["image", "video", "audio", "npy", "raw", "passthrough"])
def test_a_modality_of_every_kind_and_codec_is_its_bytes(kind, codec):
    writer = ferroload.Writer("data", "test")
    writer.declare("thing", "bin", kind, codec)
    writer.add("a", {"thing": b"as it is"}, {})
    writer.close()
    assert rows("SELECT thing, thing_len FROM 'data'") == [(b"as it is", 8)]
