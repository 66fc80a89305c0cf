"""Commits at the same time all land or conflict, and none is lost."""

import json
import textwrap
from contextlib import ExitStack
from datetime import timedelta

import pyarrow as pa
import pytest

import ferrosql as fs
from support.pausing import paused_write, resume
from support.processes import expect_line, finish, start
from support.queries import column
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    changed,
    either_origin,
    either_renumbering,
    history,
    keyed,
    notes,
    read,
    samples,
    table,
)

SCORES = keyed([1, 5], score=[0.5, 1.5])
RELABELLED = keyed([1], label=[9])


def append(source):
    return fs.write(source, "data", mode="append")


def assert_conflicts(source, rival, errors=fs.ConflictError, **options):
    with paused_write(source, **options) as end:
        version = rival()
        expected = read()
        with pytest.raises(errors):
            end()
    assert history()[-1] == version
    assert_holds(expected)
    assert fs.vacuum("data", older_than=timedelta(0)).files == []


@either_origin
def test_the_later_of_two_appends_is_shifted_with_its_layer_values(origin):
    old = begin_with_notes(origin)
    slow = [samples(20, 21)[0] | {"note": "slow", "mask": b"slow", "new": 1}, *samples(21, 22)]
    quick = [row | {"note": "quick", "mask": b"quick", "other": "x"} for row in samples(30, 33)]
    with paused_write(table(slow), mode="append") as end:
        assert append(table(quick)) == 3
        assert end() == 4
    assert_holds(old + quick + slow)


@pytest.mark.parametrize(
    ("rival", "result"),
    [
        (lambda: append(table(samples(6, 8))), lambda rows: rows + samples(6, 8)),
        (lambda: fs.write(notes([1]), "data", layer="notes"), lambda rows: changed(rows, notes([1]))),
    ],
    ids=["append", "another layer"],
)
def test_a_layer_lands_behind(rival, result):
    old = begin()
    with paused_write(SCORES, layer="scores") as end:
        assert (rival(), end()) == (2, 3)
    assert_holds(changed(result(old), SCORES))


def test_appends_may_both_add_one_new_class():
    fs.write(pa.table({"label": [0], "label_name": ["cat"]}), "data")
    with paused_write(pa.table({"label_name": ["dog", "cat"]}), mode="append") as end:
        append(pa.table({"label_name": ["dog"]}))
        end()
    assert column("SELECT label FROM 'data'") == [0, 1, 1, 0]


def test_appends_that_give_one_number_to_different_classes_conflict():
    fs.write(pa.table({"label": [0], "label_name": ["cat"]}), "data")
    dogs, emus = (pa.table({"label_name": [name]}) for name in ("dog", "emu"))
    assert_conflicts(dogs, lambda: append(emus), mode="append")


@pytest.mark.parametrize(
    ("source", "options", "rival"),
    [
        (table(samples(10, 12)), {"mode": "overwrite"}, lambda: append(table(samples(6, 7)))),
        (table(samples(10, 12)), {"mode": "overwrite"}, lambda: fs.write(SCORES, "data", layer="scores")),
        (RELABELLED, {"mode": "update"}, lambda: fs.write(keyed([2], label=[8]), "data", mode="update")),
    ],
    ids=["overwrite and append", "overwrite and layer", "updates of one part"],
)
def test_a_write_that_would_undo_another_conflicts(source, options, rival):
    begin()
    assert_conflicts(source, rival, **options)


@pytest.mark.parametrize(
    ("source", "options"), [(SCORES, {"layer": "scores"}), (RELABELLED, {"mode": "update"})], ids=["layer", "update"]
)
@either_renumbering
def test_a_write_by_id_conflicts_with_a_renumbering(source, options, renumber):
    begin()
    assert_conflicts(source, renumber, **options)


@pytest.mark.parametrize(
    ("source", "options", "rival"),
    [
        (SCORES, {"layer": "scores"}, lambda: fs.write(keyed([0], other=[1]), "data", layer="scores")),
        (SCORES, {"layer": "scores"}, lambda: fs.write(SCORES, "data", layer="other")),
        (SCORES, {"layer": "scores"}, lambda: append(pa.table({"score": [9.5]}))),
        (pa.table({"new": [1]}), {"mode": "append"}, lambda: append(pa.table({"new": ["text"]}))),
        (
            notes([1]),
            {"layer": "notes", "mode": "append"},
            lambda: fs.write(notes([1, 3]), "data", layer="notes", mode="append"),
        ),
    ],
    ids=["a layer's name", "a layer's column", "a base column", "a new column's type", "a layer's row"],
)
def test_what_would_be_refused_afterwards_is_refused_in_a_race(source, options, rival):
    begin_with_notes()
    assert_conflicts(source, rival, (fs.ConflictError, fs.ExistsError, fs.ArgumentError), **options)


def test_two_runs_of_one_commit_id_make_one_version():
    begin()
    with paused_write(table(samples(6, 8)), mode="append", commit_id="job") as end:
        assert fs.write(table(samples(6, 8)), "data", mode="append", commit_id="job") == 2
        assert end() == 2
    assert_holds(samples(0, 8))


def in_eight_processes(body):
    """Runs `body` with `me` from 0 to 7, all at once, and returns the lists that it left in `out`."""
    script = "import json, pyarrow as pa\nme, out = int(sys.argv[1]), []\nfs.sql('SELECT 1').count()\n"
    script += f"pa.array([me])\nprint('ready')\ninput()\n{textwrap.dedent(body)}\nprint(json.dumps(out))"
    with ExitStack() as stack:
        processes = [stack.enter_context(start(script, me)) for me in range(8)]
        for process in processes:
            expect_line(process, "ready")
        for process in processes:
            resume(process)
        return [json.loads(finish(process)) for process in processes]


def test_eight_processes_append_to_a_dataset_that_none_has_made_yet():
    made = in_eight_processes("""
        for turn in range(3):
            names = [f"{me}-{turn}-{i}" for i in range(2)]
            source = pa.table({"basename": names, "image": [name.encode() for name in names]})
            out.append([fs.write(source, "data", mode="append"), names])
    """)
    commits = sorted(commit for out in made for commit in out)
    assert [version for version, _ in commits] == history() == list(range(1, 25))
    assert_holds([{"basename": name, "image": name.encode()} for _, names in commits for name in names])


@either_origin
def test_eight_processes_add_layers(origin):
    old = begin_with_notes(origin)
    made = in_eight_processes("""
        def derive(batch):
            return {f"v{me}": [me] * 6, f"b{me}": batch["image"]}

        if me % 2:
            out.append(fs.add_layer("data", f"layer{me}", derive, columns=["image"], output="numpy"))
        else:
            source = f"SELECT sample_id, basename, {me} AS v{me}, image AS b{me} FROM 'data'"
            out.append(fs.write(source, "data", layer=f"layer{me}"))
    """)
    assert sorted(version for (version,) in made) == list(range(3, 11))
    assert_holds([row | {f"v{i}": i for i in range(8)} | {f"b{i}": row["image"] for i in range(8)} for row in old])


def test_eight_processes_mix_operations_and_the_result_is_that_of_their_order():
    expected = begin(count=24)
    made = in_eight_processes("""
        from datetime import timedelta

        for turn in range(3):
            name, kind = f"s{me * 3 + turn}", ("append", "update", "layer", "delete")[(me + turn) % 4]
            row = f"FROM 'data' WHERE basename = '{name}'"
            try:
                if kind == "append":
                    version = fs.write(f"SELECT 'copy of {name}' AS basename, image {row}", "data", mode=kind)
                elif kind == "update":
                    version = fs.write(f"SELECT sample_id, basename, 99 AS label {row}", "data", mode=kind)
                elif kind == "layer":
                    version = fs.write(f"SELECT sample_id, basename, image AS of_{name} {row}", "data", layer=name)
                else:
                    version = fs.delete("data", f"basename = '{name}'")
                out.append([version, kind, name])
            except fs.ConflictError:
                pass
            except fs.ArgumentError as error:
                # The rows were renumbered between planning the query and starting the write.
                assert kind in ("update", "layer"), error
            fs.vacuum("data", delete=True, older_than=timedelta(0))
    """)
    commits = sorted(commit for out in made for commit in out)
    assert [1, *(version for version, _, _ in commits)] == history()
    assert len(commits) >= 3
    for version, kind, name in commits:
        (row,) = [row for row in expected if row["basename"] == name]
        if kind == "append":
            expected.append({"basename": f"copy of {name}", "image": row["image"]})
        elif kind == "delete":
            expected.remove(row)
        else:
            row |= {"label": 99} if kind == "update" else {f"of_{name}": row["image"]}
        assert read(version=version) == expected, (version, kind, name)
    assert_holds(expected)
