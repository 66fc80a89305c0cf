"""What `fs.write` leaves on disk is a dataset to ferroload and plain tar and Parquet to everything else."""

import io
import shutil
import tarfile
from decimal import Decimal
from pathlib import Path

import ferroload
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import blob, read_manifest
from support.pictures import encode, photo
from support.queries import column, rows

VARIANT = {"ARROW:extension:name": "arrow.parquet.variant", "ARROW:extension:metadata": ""}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_ferroload_reads_the_same_bytes_and_values():
    count = 20_000
    images = [None if i % 11 == 5 else b"" if i % 11 == 6 else blob(i) for i in range(count)]
    meta = pa.table(
        {
            "small": pa.array([i % 100 for i in range(count)], pa.int8()),
            "unsigned": pa.array(range(count), pa.uint32()),
            "single": pa.array([i / 4 for i in range(count)], pa.float32()),
            "flag": [i % 2 == 0 for i in range(count)],
            "view": pa.array([f"v{i}" for i in range(count)], pa.string_view()),
            "large": pa.array([f"l{i}" for i in range(count)], pa.large_string()),
        }
    )
    names = pa.array([f"n{i}" for i in range(count)], pa.string_view())
    fs.write(meta.append_column("image", pa.array(images)).append_column("basename", names), "data")

    dataset = ferroload.Dataset.open("data")
    samples = [dataset.get(i) for i in range(len(dataset))]
    assert dataset.verify() == count
    assert [(sample["sample_id"], sample["basename"]) for sample in samples] == [(i, f"n{i}") for i in range(count)]
    assert [sample.get("image") for sample in samples] == images
    assert [sample["meta"] for sample in samples] == meta.to_pylist()
    assert dataset.subset("unsigned > 19997", return_indices=True) == [19_998, 19_999]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (
            pa.field("v", pa.struct({"sample_id": pa.string(), "image_off": pa.int8()})),
            {"sample_id": "a", "image_off": 1},
        ),
        (pa.field("v", pa.list_(pa.struct({"later": pa.string()}))), [{"later": "a"}]),
        (
            pa.field("v", pa.struct({"l": pa.list_view(pa.int8()), "d": pa.decimal64(5, 1)})),
            {"l": [1], "d": Decimal(2)},
        ),
        (
            pa.field("v", pa.struct({"metadata": pa.binary(), "value": pa.binary()}), metadata=VARIANT),
            {"metadata": b"\1\0\0", "value": b"\0"},
        ),
    ],
    ids=["structural names", "a later column's name", "nested views and decimals", "variant"],
)
@pytest.mark.parametrize("layer", [None, "extra"])
def test_what_would_break_ferroload_is_stored_so_that_it_does_not(field, value, layer):
    if layer:
        fs.write(pa.table({"basename": ["a"]}), "data")
    source = pa.table({"sample_id": [0], "basename": ["a"]}).append_column(field, pa.array([value], field.type))
    source = source.append_column("image", [[b"abc"]]).append_column("later", pa.array([0.5], pa.float32()))
    fs.write(source, "data", layer=layer)
    sample = ferroload.Dataset.open("data").get(0)
    assert (sample["image"], sample["meta"]) == (b"abc", {"v": None, "later": 0.5})
    assert column("SELECT v FROM 'data'") == [value]


def test_the_folders_that_ferroload_opens_exist_without_any_blob():
    fs.write(pa.table({"basename": ["a"]}), "data")
    fs.write(pa.table({"sample_id": [0], "basename": ["a"], "note": ["n"]}), "data", layer="notes")
    manifest = read_manifest("data")
    assert (manifest["format_version"], manifest["min_reader_version"]) == (1, 2)
    assert manifest["shards"]["shard_bytes_target"] == 512 << 20
    assert all(Path("data", folder).is_dir() for folder in ("shards", manifest["layers"][0]["shards_dir"]))


def test_ferroload_maps_a_layer_onto_our_dataset_and_our_types_survive():
    pictures = [encode(photo(10 + i, 8, i)) for i in range(3)]
    fs.write(pa.table({"image": pictures, "label": pa.array([5, 6, 7], pa.int8()), "shard": list("abc")}), "data")
    ferroload.Dataset.open("data").map(
        lambda image, label: (image.shape[1], bytes([label])), ["image", "label"], {"width": "scalar", "tag": "bytes"}
    )
    assert rows("SELECT image, label, shard, width, tag FROM 'data'") == [
        (pictures[i], 5 + i, "abc"[i], 10 + i, bytes([5 + i])) for i in range(3)
    ]
    assert fs.sql("SELECT label FROM 'data'").schema.types == [pa.int8()]
    assert column("SELECT version FROM ferroload_versions('data')") == [1, 2]


def test_extension_and_codec_come_from_the_content():
    picture = photo(8, 8)
    source = {"a": encode(picture), "b": encode(picture, "PNG"), "c": npy(np.arange(3)), "image": b"\x01\x02\x03"}
    fs.write(pa.table({name: [None, value] for name, value in source.items()}), "data")
    modalities = ferroload.Dataset.open("data").modalities()
    assert [modalities[name]["ext"] for name in "abc"] == ["jpg", "png", "npy"]
    assert [modalities[name]["codec"] for name in source] == ["image", "image", "npy", "raw"]


def test_tarfile_reads_the_shards():
    names = ["short", "cat/a.b", "n" * 150, "花" * 60]
    pictures = [encode(photo(8, 8, seed)) for seed in range(4)]
    fs.write(pa.table({"basename": names, "image": pictures}), "data")
    members = {}
    for path in Path("data/shards").rglob("*.tar"):
        with tarfile.open(path) as tar:
            members |= {member.name: tar.extractfile(member).read() for member in tar}
        assert path.read_bytes().endswith(bytes(1024))
    assert members == {f"{name}.jpg": picture for name, picture in zip(names, pictures, strict=True)}


def test_the_parquet_files():
    fs.write(pa.table({"image": [b"x"] * 20_000, "label": range(20_000)}).to_reader(max_chunksize=777), "data")
    (entry,) = read_manifest("data")["index_shards"]
    part = pq.ParquetFile(Path("data", entry["path"]))
    groups = [part.metadata.row_group(i) for i in range(part.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    assert [group.num_rows for group in groups] == [8192, 8192, 3616]
    assert {chunk.compression for chunk in chunks} <= {"ZSTD", "UNCOMPRESSED"}
    assert all(chunk.has_offset_index for chunk in chunks)
    assert b"ARROW:schema" not in (part.metadata.metadata or {})
    structural = {"sample_id": "uint64", "shard_id": "uint32", "basename": "string", "image_off": "int64"}
    assert {name: str(part.schema_arrow.field(name).type) for name in structural} == structural


def test_file_names_are_never_reused():
    for name in ("one", "two"):
        fs.write(pa.table({"image": [b"x"]}), name)
    for pattern in ("*.tar", "*.parquet"):
        one, two = ({path.name for path in Path(name).rglob(pattern)} for name in ("one", "two"))
        assert one
        assert not one & two


def test_the_schema_is_in_the_manifest():
    fs.write(pa.table({"label": pa.array([1], pa.int8())}), "data")
    shutil.rmtree("data/index")
    query = fs.sql("SELECT label FROM 'data'")
    assert query.schema.types == [pa.int8()]
    with pytest.raises(fs.NotFoundError):
        query.to_arrow()


def test_a_dataset_can_be_moved():
    fs.write(pa.table({"image": [b"x"]}), "data")
    shutil.move("data", "moved")
    assert column("SELECT image FROM 'moved'") == [b"x"]
