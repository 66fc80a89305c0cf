"""A write whose source was read before another commit, and classes that outlive corrections."""

import pyarrow as pa
import pytest

import ferrosql as fs
from support.processes import needs_proc, run_watching_memory
from support.queries import column, rows
from support.writing import age, begin, keyed, refused, samples, table


def animals(labels, names):
    return pa.table({"label": pa.array(labels, pa.int64()), "label_name": names})


def relabel(label, where):
    fs.write(f"SELECT sample_id, basename, {label} AS label FROM 'data' WHERE {where}", "data", mode="update")


def label_on_append(name):
    fs.write(animals([0], [name]), "data", mode="append")
    return column("SELECT label FROM 'data'")[-1]


def test_an_update_from_values_that_have_changed_conflicts_and_one_of_other_rows_lands():
    begin()
    text = "SELECT sample_id, basename, label + 10 AS label FROM 'data' WHERE sample_id = ?"
    first, second, other = (fs.sql(text, [i]) for i in (1, 1, 2))
    fs.write(first, "data", mode="update")
    with refused(fs.ConflictError, "label"):
        fs.write(second, "data", mode="update")
    fs.write(other, "data", mode="update")
    assert column("SELECT label FROM 'data'") == [0, 11, 12, 0, 1, 2]


def test_a_renumbering_is_noticed_although_the_basenames_agree():
    fs.write(pa.table({"basename": ["a"] * 3, "word": ["one", "two", "three"]}), "data")
    stale = fs.sql("SELECT sample_id, basename, upper(word) AS loud FROM 'data' WHERE sample_id = 1")
    fs.delete("data", "sample_id = 0")
    with refused(fs.ArgumentError, "renumbered"):
        fs.write(stale, "data", layer="shouted")


def test_a_layer_job_stops_when_its_rows_are_replaced():
    begin()

    def measure(batch):
        fs.write(table([row | {"image": b"other"} for row in samples(0, 6)]), "data", mode="overwrite")
        return {"size": list(map(len, batch["image"]))}

    with pytest.raises(fs.ArgumentError, match="replaced"):
        fs.add_layer("data", "sizes", measure, output="numpy")
    assert rows("SELECT name FROM ferroload_layers('data')") == []


@pytest.mark.parametrize(
    ("label", "where", "expected"),
    [
        (1, "label_name = 'wolf'", [0, 1, 2]),
        (1, "label_name = 'cat'", [0, 1, 2]),
        ("2 - label", "true", [2, 1, 0]),
        ("label + 100", "true", [100, 101, 102]),
    ],
    ids=["a larger class joins a smaller", "a class loses its one row", "a swap", "a shift"],
)
def test_classes_after_labels_were_corrected(label, where, expected):
    fs.write(animals([0, 1, 1, 2, 2, 2], ["cat", "dog", "dog", "wolf", "wolf", "wolf"]), "data")
    relabel(label, where)
    assert [label_on_append(name) for name in ("cat", "dog", "wolf")] == expected


def test_a_new_class_takes_no_number_that_a_row_has():
    fs.write(animals([0, 1], ["cat", None]), "data")
    assert label_on_append("dog") == 2


def test_an_append_conflicts_where_its_classes_were_renumbered_meanwhile():
    fs.write(animals([0, 1], ["cat", "dog"]), "data")
    source = animals([0], ["cat"])

    def batches():
        yield from source.to_batches()
        relabel("1 - label", "true")

    with pytest.raises(fs.ConflictError, match="classes"):
        fs.write(pa.RecordBatchReader.from_batches(source.schema, batches()), "data", mode="append")


@pytest.mark.parametrize(("name", "value"), [("counts", "[1.5]"), ("day", "20240301")])
def test_an_insert_changes_no_value(name, value):
    fs.write(pa.table({"counts": [[1]], "day": pa.array([0], pa.date32())}), "data")
    with refused(fs.ArgumentError, name):
        fs.sql(f"INSERT INTO 'data' ({name}) VALUES ({value})")


def test_a_version_that_was_the_newest_a_moment_ago_does_not_expire():
    old = begin()
    age()
    planned = fs.sql("FROM 'data' WHERE sample_id = 0")
    fs.write(table(samples(6, 8)), "data", mode="overwrite")
    assert fs.vacuum("data", keep_versions=1, delete=True).versions == []
    assert planned.to_arrow()["image"].to_pylist() == [old[0]["image"]]


@needs_proc
def test_a_layer_of_wide_values_is_written_and_rewritten_in_bounded_memory():
    fs.write(keyed(range(2500)), "data")
    script = """
        import numpy as np

        def masks(batch):
            return {"mask": np.ones((len(batch["basename"]), 224, 224), np.float32)}

        fs.add_layer("data", "masks", masks, output="numpy")
        fs.delete("data", "sample_id = 0")
    """
    assert run_watching_memory(script)[1] < 10**9
    assert rows("SELECT rows FROM ferroload_layers('data')") == [(2499,)]
