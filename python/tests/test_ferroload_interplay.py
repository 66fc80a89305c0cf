"""ferroload's writers and ours take turns on one dataset."""

import ferroload
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import NONE, blob, edit_manifest, read_manifest, write, write_parts, write_samples
from support.operations import OPERATIONS, prepare
from support.queries import column
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    either_origin,
    history,
    keyed,
    read,
    read_with_ferroload,
    samples,
    select,
    table,
    type_of,
)


def map_images(rows, layer, text, data):
    """Has ferroload derive a text and a blob from each image, and returns the rows with them."""

    def derive(image):
        return f"{layer} of {image.decode()}", layer.encode() + image

    ferroload.Dataset.open("data").map(derive, "image", {text: "text", data: "bytes"}, name=layer, decode=False)
    return [row | dict(zip((text, data), derive(row["image"]), strict=True)) for row in rows]


def assert_portable_index():
    manifest = read_manifest("data")
    structural = {"sample_id": "uint64", "shard_id": "uint32", "basename": "string", "shard": "string"}
    for path in [part["path"] for part in manifest["index_shards"]] + [layer["index"] for layer in manifest["layers"]]:
        file = pq.ParquetFile(f"data/{path}")
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        assert {name: str(file.schema_arrow.field(name).type) for name in structural} == structural, path
        assert {chunk.compression for chunk in chunks} <= {"ZSTD", "UNCOMPRESSED"}, path
        assert all(chunk.has_offset_index for chunk in chunks), path
        assert b"ARROW:schema" not in (file.metadata.metadata or {}), path


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_writes_an_index_that_ferroload_takes(name):
    old = prepare("ours")
    assert OPERATIONS[name].run("data") == 3
    assert_portable_index()
    assert_holds(OPERATIONS[name].result(old))


@either_origin
@pytest.mark.parametrize("name", OPERATIONS)
def test_map_before_and_after_each_operation(origin, name):
    operation, versions = OPERATIONS[name], {1: samples(0, 6), 2: prepare(origin)}
    versions[3] = map_images(versions[2], "before", "said", "seen")
    assert_holds(versions[3])
    assert operation.run("data") == 4
    versions[4] = operation.result(versions[3])
    assert_holds(versions[4])
    versions[5] = map_images(versions[4], "after", "told", "shown")
    assert_holds(versions[5])
    assert {version: read(version=version) for version in history()} == versions
    if operation.has_commit_id:
        assert (operation.run("data"), history()[-1]) == (4, 5)


@either_origin
@pytest.mark.parametrize("name", ["overwrite", "link overwrite", "drop_layer", "restore", "delete"])
def test_map_under_an_old_layers_name_attaches_no_old_value_and_harms_no_earlier_version(origin, name):
    old = prepare(origin)
    OPERATIONS[name].run("data")
    middle = OPERATIONS[name].result(old)
    mapped = map_images(middle, "notes", "note", "mask")
    assert read_with_ferroload() == read()
    for row, kept, fresh in zip(read(), middle, mapped, strict=True):
        # A value that the row still had may stay.
        assert row.keys() == fresh.keys()
        assert all(value in (fresh[column], kept.get(column)) for column, value in row.items())
    assert (read(version=2), read(version=3)) == (old, middle)
    assert [fs.verify("data", version=version) for version in (2, 3, 4)] == [[], [], []]


def test_a_name_that_ferroload_uses_again_and_again():
    versions = [begin("ferroload")]
    for start in (10, 20, 30):
        versions.append(map_images(versions[-1], "notes", "note", "mask"))
        assert_holds(versions[-1])
        versions.append(samples(start, start + 4))
        fs.write(table(versions[-1]), "data", mode="overwrite")
    assert [read(version=version) for version in history()] == versions


def test_map_resumes_its_layer_after_our_append_and_our_version_stays_as_it_was():
    first = map_images(begin("ferroload"), "notes", "note", "mask")
    fs.write(table(samples(6, 8)), "data", mode="append")
    assert_holds(map_images(samples(0, 8), "notes", "note", "mask"))
    assert (read(version=2), read(version=3)) == (first, first + samples(6, 8))


def test_our_types_classes_and_keys_survive_map():
    def halves(batch):
        return {"half": (batch["label"] / 2).astype("float32")}

    source = {"image": [b"a", b"b"], "label": pa.array([0, 1], pa.int8()), "label_name": ["cat", "dog"]}
    fs.write(pa.table(source), "data")
    fs.add_layer("data", "halves", halves, columns=["label"], output="numpy")
    map_images([], "theirs", "said", "seen")
    fs.write(pa.table({"image": [b"c"], "label_name": ["ant"]}), "data", mode="append")
    fs.add_layer("data", "halves", halves, columns=["label"], output="numpy")
    assert (type_of("label"), type_of("half")) == (pa.int8(), pa.float32())
    assert column("SELECT half FROM 'data'") == [0, 0.5, 1]


def test_what_we_do_not_know_in_a_manifest_is_kept():
    begin_with_notes("ferroload")
    modalities = {"image": read_manifest("data")["modalities"]["image"] | {"attrs": {"colour": "srgb"}}}
    edit_manifest("data", extensions={"other tool": {"a": 1}}, modalities=modalities)
    fs.write(table(samples(6, 7)), "data", mode="append")
    manifest = read_manifest("data")
    assert manifest["extensions"]["other tool"] == {"a": 1}
    assert (manifest["name"], manifest["modalities"]) == ("test", modalities)


def test_versions_left_by_an_earlier_dataset_do_not_come_back():
    begin_with_notes("ferroload")
    map_images([], "more", "said", "seen")
    write("data", samples(10, 12))
    version = fs.write(table(samples(12, 13)), "data", mode="append")
    assert history()[-1] == version
    assert_holds(samples(10, 13))


def test_text_that_we_write_stays_text_beside_a_column_that_drifts():
    write_parts("data", [[{"age": 1, "word": "a"}], [{"age": NONE, "word": "None"}, {"age": 3, "word": "7"}]], [])
    fs.write(pa.table({"basename": ["s3"], "age": [4], "word": ["None"]}), "data", mode="append")
    # Without the first part, no part that ferroload wrote says that `age` is a number.
    fs.delete("data", "sample_id IN (0, 3)")
    assert_holds(
        [{"basename": "s1", "word": "None"}, {"basename": "s2", "age": 3, "word": "7"}],
        drifting=["age"],
    )
    assert type_of("age") == pa.int64()


@pytest.mark.parametrize(
    "meta",
    [{"shard": "east", "sample_id": 70}, {"Label": "upper"}, {"image": "a caption"}, {"x_off": 3, "x_len": 4}],
    ids=["structural", "case", "blob and scalar", "false locator"],
)
def test_columns_with_clashing_names_keep_theirs_when_parts_are_rewritten(meta):
    write_samples("data", [(f"s{i}", {"image": blob(i)}, {"label": i} | meta) for i in range(3)])
    old, schema = read(), select().schema
    (label,) = [name for name in schema.names if name.lower().startswith("label") and type_of(name) == pa.int64()]
    fs.write(keyed([2], **{label: [9]}), "data", mode="update")
    fs.delete("data", "sample_id = 0")
    fs.write("SELECT * FROM read_ferroload('data', version => 1) LIMIT 1", "data", mode="append")
    assert (read(), select().schema) == ([old[1], old[2] | {label: 9}, old[0]], schema)
    assert ferroload.Dataset.open("data").read_many([0, 1, 2]) == [blob(1), blob(2), blob(0)]
    assert fs.verify("data") == []
