"""Embeddings are stored as they are and read by their place, which must give what Parquet's decoder gives."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.engines import ENGINES
from support.queries import measure
from support.vectors import lists, write_base, write_layer


def layer_file():
    (path,) = Path("data/index").glob("layer-*.parquet")
    return path


def compression():
    group = pq.read_metadata(layer_file()).row_group(0)
    return group.column(group.num_columns - 1).compression


def assert_reads(expected, where="true", chosen=slice(None)):
    expected = expected.take(np.arange(len(expected))[chosen])
    for name, query in ENGINES.items():
        found = query(f"SELECT e FROM read_ferroload('data') WHERE {where} ORDER BY sample_id")["e"]
        assert found.cast(expected.type).combine_chunks().equals(expected), name


@pytest.mark.parametrize("seed", range(6))
def test_any_rows_of_any_layout(seed):
    rng, count = np.random.default_rng(seed), 10_000
    size, dtype = rng.choice([16, 65, 300]), [np.float32, np.float16, np.float64][seed % 3]
    vectors = rng.standard_normal((count, size)).astype(dtype)
    missing = rng.random(count) < rng.choice([0, 0.01, 0.6])
    missing[: rng.choice([0, 9000], p=[0.75, 0.25])] = True
    stored = lists(vectors, missing)
    if seed % 4 == 3:
        stored = stored.cast(pa.list_(stored.type.value_type))
    covered = np.ones(count, bool) if seed < 2 else rng.random(count) < 0.7
    draws = rng.random(count)
    write_base("data", count, draw=draws, **({"e": stored} if seed == 0 else {}))
    # Commits whose rows lie between each other's.
    for ids in np.array_split(rng.permutation(np.flatnonzero(covered)), 1 + seed % 2) if seed else []:
        write_layer("data", stored, ids, "append")
    expected = lists(vectors, missing | ~covered).cast(stored.type)
    assert_reads(expected)
    for share in (0.002, 0.5):
        assert_reads(expected, f"draw < {share}", draws < share)


def test_one_row_costs_its_own_bytes_and_other_readers_agree():
    stored = lists(np.random.default_rng(0).standard_normal((5000, 384), np.float32), np.arange(5000) == 3)
    write_base("data", 5000)
    write_layer("data", stored)
    query = fs.sql("SELECT e FROM 'data' WHERE sample_id = 4000")
    with measure() as read:
        assert query.to_arrow()["e"][0] == stored[4000]
    assert read.bytes < 4 * 384 + 1000
    assert pq.read_table(layer_file())["e"].to_pylist() == stored.to_pylist()
    assert fs.verify("data") == []


def test_vectors_stay_in_place_through_an_update_a_delete_and_many_commits():
    vectors = np.random.default_rng(0).standard_normal((200, 300), np.float32)
    write_base("data", 200)
    for ids in np.array_split(np.arange(200), 10):
        write_layer("data", lists(vectors), ids, "append")
    changed = "SELECT sample_id, basename, CASE WHEN sample_id = 5 THEN (SELECT e FROM 'data' WHERE sample_id = 0) END"
    fs.write(f"{changed} AS e FROM 'data' WHERE sample_id IN (5, 6)", "data", mode="update")
    fs.delete("data", where="label = 9")
    vectors[5], kept = vectors[0], np.arange(200) % 10 != 9
    assert_reads(lists(vectors[kept], np.arange(180) == 6))
    query = fs.sql("SELECT e FROM 'data' WHERE sample_id IN (3, 170)")
    with measure() as read:
        query.to_arrow()
    assert read.bytes < 4 * vectors[0].nbytes


@pytest.mark.parametrize("vectors", [np.eye(100), np.random.default_rng(0).random((100, 4))], ids=["masks", "boxes"])
def test_other_lists_stay_compressed(vectors):
    write_base("data", 100)
    write_layer("data", lists(vectors))
    assert compression() == "ZSTD"
    assert_reads(lists(vectors))


@pytest.mark.parametrize("last", [[0.5] * 19, [0.5] * 21, [], [None, *[0.5] * 19]])
def test_a_late_row_that_is_no_such_vector(last):
    rows = [*np.random.default_rng(0).random((9000, 20)).tolist(), last]
    write_base("data", len(rows))
    write_layer("data", pa.array(rows))
    assert_reads(pa.array(rows))


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"compression": "zstd"}, {}),
        ({"use_dictionary": True}, {}),
        ({"use_byte_stream_split": ["e.list.element"]}, {}),
        ({"data_page_version": "2.0", "data_page_size": 1000}, {}),
        ({}, {"length": 17}),
        ({}, {"nulls": [[0, 5]]}),
        ({}, {"nulls": [[9, 2], [0, 2**64 - 1]]}),
        ({}, {"length": "many"}),
    ],
)
def test_a_note_that_another_program_has_passed_on_is_checked(options, note):
    stored = lists(np.random.default_rng(0).standard_normal((300, 32), np.float32))
    write_base("data", 300)
    write_layer("data", stored)
    assert compression() == "UNCOMPRESSED"
    (noted,) = json.loads(pq.read_metadata(layer_file()).metadata[b"ferrosql.vectors"])
    table = pq.read_table(layer_file()).replace_schema_metadata({"ferrosql.vectors": json.dumps([noted | note])})
    plain = {"compression": "none", "use_dictionary": False, "write_page_index": True}
    pq.write_table(table, layer_file(), **plain | options)
    assert_reads(stored)
