"""A write in two rounds equals one writer's. Here the workers' calls are made in turn; `on_ray` has a real cluster."""

import itertools
import random
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from ferrosql import _native
from ferrosql.session import chosen
from support import writing
from support.datasets import blob
from support.writing import assert_holds, begin, begin_with_notes, either_origin, keyed, raises, samples, table

SESSION = chosen(None)._native


def start(root="data", sources=(), **options):
    options = {"mode": "create", "layer": None, "pin": True} | options
    return _native.ParallelWrite(root, SESSION, options, [query._native for query in sources])


def stage(write, *shares):
    stager = _native.Stager(write.orders(), SESSION)
    for rows in shares:
        stager.write_query(rows._native) if isinstance(rows, fs.Query) else stager.write(rows)
    return stager.finish()


def finish(write, receipts):
    try:
        for receipt in receipts:
            write.add_stage(receipt)
        for task in write.index_tasks():
            write.add_index(_native.write_index(task, SESSION))
        return write.commit()
    finally:
        write.abandon()


def write_shares(shares, root="data", **options):
    write = start(root, **options)
    return finish(write, [stage(write, rows) for rows in shares])


def cut(rows, rng):
    edges = [0, *sorted(rng.choices(range(len(rows) + 1), k=rng.randrange(5))), len(rows)]
    return [rows.slice(start, end - start) for start, end in itertools.pairwise(edges)]


def random_rows(rng):
    count, classes = rng.randrange(30), rng.sample("abcdefg", 3)
    labels = rng.choices(range(3), k=count)

    def sometimes(make, kind):
        return pa.array([make() if rng.random() < 0.8 else None for _ in range(count)], kind)

    optional = {
        "basename": sometimes(lambda: f"n{rng.random()}" * rng.choice([1, 9]), pa.string()),
        "mask": sometimes(lambda: rng.randbytes(rng.randrange(3)), pa.binary()),
        "small": sometimes(lambda: rng.randrange(100), pa.int8()),
        "vector": sometimes(lambda: [rng.randrange(9), 0.5], pa.list_(pa.float32(), 2)),
    }
    columns = {"image": sometimes(lambda: blob(rng.randrange(999)), pa.large_binary())}
    columns |= {
        "label": pa.array(labels, pa.int32()),
        "label_name": pa.array([classes[n] for n in labels], pa.string()),
    }
    return pa.table(columns | {name: values for name, values in optional.items() if rng.random() < 0.6})


@pytest.mark.parametrize("seed", range(12))
def test_any_cut_gives_what_one_writer_does(seed):
    rng = random.Random(seed)
    for mode in ["create", *rng.choices(["append", "append", "overwrite"], k=3)]:
        rows = random_rows(rng)
        assert write_shares(cut(rows, rng), mode=mode) == fs.write(rows, "alone", mode=mode)
        assert writing.select().to_arrow() == writing.select("alone").to_arrow()
    assert_holds(writing.read("alone"))
    assert writing.history("operation") == writing.history("operation", "alone")
    assert not list(Path("data/index").glob("staged-*"))


def test_groups_of_stages_get_dense_ids_names_and_classes_in_order():
    count = 50_000
    first = pa.table({"label": [5], "label_name": ["old"], "size": pa.array([1], pa.int8())})
    shares = [
        pa.table({"label": [0] * count, "label_name": [name] * count, "size": [size] * count})
        for name, size in [("b", 1), ("old", 2), ("a", 3), ("b", 4), ("c", 300)]
    ]
    for root in ("data", "alone"):
        fs.write(first, root)
    write = start(mode="append")
    for rows in shares:
        write.add_stage(stage(write, rows))
    assert len(write.index_tasks()) == 3
    finish(write, [])
    fs.write(pa.concat_tables(shares), "alone", mode="append")
    assert writing.select().to_arrow() == writing.select("alone").to_arrow()
    assert fs.sql("SELECT DISTINCT label FROM 'data' ORDER BY 1").to_arrow()["label"].to_pylist() == [5, 6, 7, 8]
    assert writing.type_of("size") == pa.int64()
    assert fs.verify("data") == []


def test_columns_that_differ_between_workers_are_widened():
    shares = [
        {"basename": ["a"], "x": pa.array([1], pa.int8()), "image": [None], "v": [[1]], "s": [{"k": None}]},
        {"basename": ["b"], "x": [1.5], "image": [blob(1)], "v": [[0.5, 2]], "s": [{"k": "w"}], "late": ["z"]},
        {"basename": [3], "x": [None], "image": pa.array([blob(2)], pa.binary_view())},
    ]
    write = start()
    finish(write, [stage(write, pa.table(shares[0]), pa.table(shares[1])), stage(write, pa.table(shares[2]))])
    assert_holds(
        [
            {"basename": "a", "x": 1.0, "v": [1.0], "s": {"k": None}},
            {"basename": "b", "x": 1.5, "image": blob(1), "v": [0.5, 2.0], "s": {"k": "w"}, "late": "z"},
            {"basename": "3", "image": blob(2)},
        ]
    )


@pytest.mark.parametrize(
    "values", [(1, "one"), (b"bytes", "text"), (True, 2), (2**53 + 1, 0.5), (b"ab", pa.scalar(b"ab", pa.binary(2)))]
)
def test_values_that_no_type_holds_are_refused(values):
    with raises(fs.ArgumentError, "x"):
        write_shares([pa.table({"x": [value]}) for value in values])
    assert writing.files() == {}


def test_only_the_attempt_that_is_handed_in_counts_and_a_vacuum_removes_the_other():
    write, rows = start(), samples(0, 6)
    stage(write, table(rows[:3]))
    leftovers = sorted(writing.files())
    finish(write, [stage(write, table(rows[:3])), stage(write, table(rows[3:]))])
    assert_holds(rows)
    writing.age()
    assert len(leftovers) == 2
    assert fs.vacuum("data", delete=True).files == leftovers
    assert_holds(rows)


@either_origin
def test_an_append_fills_layers_and_lands_behind_a_quicker_one(origin):
    rows = begin_with_notes(origin)
    mine = [row | {"note": "mine", "mask": blob(i, "mask")} for i, row in enumerate(samples(10, 14))]
    write = start(mode="append")
    receipts = [stage(write, table(mine[:1])), stage(write, table(mine[1:]))]
    fs.write(table(samples(6, 8)), "data", mode="append")
    finish(write, receipts)
    assert_holds(rows + samples(6, 8) + mine)


@either_origin
def test_layers_and_updates_take_rows_in_any_order(origin):
    rows = begin(origin)
    write_shares([writing.notes([4, 0]), writing.notes([]), writing.notes([3, 1])], layer="notes")
    write_shares([writing.notes([5])], layer="notes", mode="append")
    write_shares([keyed([5], label=[7]), keyed([0], label=[8])], mode="update")
    assert_holds(writing.changed(writing.changed(rows, writing.notes([0, 1, 3, 4, 5])), keyed([5, 0], label=[7, 8])))


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ([keyed([0, 3], x=[1, 1]), keyed([3], x=[2])], ["3", "repeated"]),
        ([keyed([0], x=[1]), keyed([6], x=[2])], ["6"]),
        ([keyed([0], x=[1]), pa.table({"sample_id": [1], "basename": ["other"], "x": [1]})], ["other"]),
        ([keyed([0], label=[1])], ["label"]),
        ([pa.table({"sample_id": [1], "x": [1]})], ["basename"]),
    ],
)
def test_a_layer_is_checked_across_workers(shares, words):
    begin()
    with writing.refused(fs.ArgumentError, *words):
        write_shares(shares, layer="more")


def test_conflicts_are_those_of_one_writer():
    begin()
    with writing.refused(fs.ExistsError):
        start()
    stale, fs_rows = fs.sql("FROM 'data'"), table(samples(6, 7))
    fs.write(keyed([0], x=[0]), "data", layer="more")
    with writing.refused(fs.ConflictError):
        start(mode="overwrite", sources=[stale])
    for options, rows, meanwhile in [
        ({"mode": "overwrite"}, fs_rows, lambda: fs.write(fs_rows, "data", mode="append")),
        (
            {"layer": "more"},
            keyed([1, 2], x=[1, 2]),
            lambda: fs.write(keyed([2], x=[3]), "data", layer="more", mode="append"),
        ),
        ({"layer": "more"}, keyed([4], x=[4]), lambda: fs.delete("data", "sample_id = 0")),
    ]:
        write = start(**{"mode": "append"} | options)
        receipt, version = stage(write, rows), meanwhile()
        with pytest.raises(fs.ConflictError):
            finish(write, [receipt])
        assert writing.history()[-1] == version
        assert not list(Path("data/index").glob("staged-*"))


def test_links_copy_nothing_and_pin_their_source():
    rows = begin(root="source")
    halves = [
        fs.sql(f"FROM read_ferroload('source'{refs}) WHERE {half}")
        for refs, half in (("", "sample_id < 3"), (", refs => true", "sample_id >= 3"))
    ]
    write_shares(halves, link=True)
    assert_holds(rows)
    assert writing.copies(blob(4)) == 1
    assert len(list(Path("source/tags").glob("link-*"))) == 1
    with raises(fs.ArgumentError, "image", "linked"):
        write_shares([table(rows)], "bytes", link=True)


def test_a_worker_with_a_disk_of_its_own_is_found_out():
    write = start()
    receipt = stage(write, table(samples(0, 2)))
    for path in writing.files():
        Path("data", path).unlink()
    with raises(fs.ArgumentError, "object store"):
        finish(write, [receipt])


def test_of_very_many_layer_files_only_those_with_wanted_rows_are_opened():
    for start_id in (0, 100):
        fs.write(table(samples(start_id, start_id + 100)), "data", mode="append")
    for i in range(66):
        fs.write(keyed([i], **{f"x{i}": [i]}), "data", layer=f"layer{i}")
    assert fs.sql("SELECT sum(x3) AS a, sum(x65) AS b FROM 'data'").to_arrow().to_pylist() == [{"a": 3, "b": 65}]
    for path in Path("data/index").glob("layer-*"):
        path.unlink()
    assert fs.sql("SELECT * FROM 'data' WHERE sample_id >= 100").to_arrow()["x3"].null_count == 100
    with pytest.raises(fs.NotFoundError):
        fs.sql("SELECT x3 FROM 'data'").to_arrow()
    assert fs.verify("data")
