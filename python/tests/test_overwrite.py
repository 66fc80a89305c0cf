"""Overwriting replaces the rows and the columns, and leaves the earlier versions whole."""

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import write
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    either_origin,
    history,
    layers,
    notes,
    read,
    refused,
    samples,
    select,
    table,
    unchanged,
)


def overwrite(source, **options):
    return fs.write(source, "data", mode="overwrite", **options)


@either_origin
def test_rows_columns_and_layers_are_replaced(origin):
    old = begin_with_notes(origin)
    new = [{"basename": "b", "label": "now text", "sound": b"beep"}]
    assert overwrite(table(new)) == 3
    assert_holds(new)
    assert select().schema.names == ["sample_id", "basename", "label", "sound", "sound_len"]
    assert layers() == {}
    assert (read(version=1), read(version=2)) == (samples(0, 6), old)


def test_a_missing_dataset_is_created():
    assert overwrite(table(samples(0, 2))) == 1
    assert_holds(samples(0, 2))


def test_no_rows_leave_an_empty_dataset():
    begin()
    assert overwrite("SELECT * FROM 'data' WHERE false") == 2
    assert_holds([])
    assert select().schema.names == select(version=1).schema.names


@either_origin
def test_a_query_may_read_the_dataset_that_it_overwrites(origin):
    old = begin_with_notes(origin)
    overwrite("SELECT * FROM 'data' WHERE label <> 1 ORDER BY sample_id DESC")
    assert_holds([row for row in old[::-1] if row["label"] != 1])
    assert layers() == {}


def test_classes_start_afresh():
    fs.write(pa.table({"label": [0, 1], "label_name": ["cat", "dog"]}), "data")
    overwrite(pa.table({"label": [0], "label_name": ["dog"]}))
    fs.write(pa.table({"label_name": ["cat", "dog"]}), "data", mode="append")
    assert [row["label"] for row in read()] == [0, 1, 0]


def test_a_planned_query_still_reads_the_old_rows():
    old = begin_with_notes("ferroload")
    planned = fs.sql("SELECT image, mask FROM 'data'")
    overwrite(table(samples(10, 12)))
    assert list(planned.rows()) == [{"image": row["image"], "mask": row.get("mask")} for row in old]


def test_a_query_planned_before_another_commit_would_lose_it():
    begin()
    stale = fs.sql("SELECT * FROM 'data' WHERE label = 0")
    fs.write(table(samples(6, 7)), "data", mode="append")
    with refused(fs.ConflictError, "data"):
        overwrite(stale)
    assert issubclass(fs.ConflictError, fs.Error)


def test_a_query_that_asks_for_an_earlier_version_or_another_dataset_does_not_conflict():
    old = begin()
    begin(root="other", count=2)
    other = fs.sql("FROM 'other'")
    for root in ("data", "other"):
        fs.write(notes([0]), root, layer="notes")
    assert overwrite("FROM read_ferroload('data', version => 1)") == 3
    assert_holds(old)
    assert overwrite(other) == 4
    assert_holds(samples(0, 2))


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_query_that_fails_on_its_last_row_leaves_the_last_version(mode):
    old = begin()
    write("source", [{"image": b"x", "text": "1"}] * 9000 + [{"image": b"x", "text": "one"}])
    with refused(fs.QueryError, "one"):
        fs.write("SELECT image, CAST(text AS INT) AS label FROM 'source'", "data", mode=mode)
    assert_holds(old)
    assert fs.write(table(samples(6, 7)), "data", mode=mode) == 2


def test_repeating_a_commit_id_does_not_undo_later_commits():
    begin()
    assert overwrite(table(samples(10, 12)), commit_id="rebuild") == 2
    fs.write(table(samples(12, 13)), "data", mode="append")
    with unchanged():
        assert overwrite(table(samples(10, 12)), commit_id="rebuild") == 2
    assert history() == [1, 2, 3]
