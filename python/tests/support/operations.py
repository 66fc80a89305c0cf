"""Each kind of commit, as it applies to the dataset of `begin_with_notes`, and the rows that it should leave."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import ferrosql as fs
from support.datasets import blob
from support.queries import quoted
from support.writing import begin_with_notes, changed, keyed, notes, samples, table, without


class Operation(NamedTuple):
    run: Callable
    """Takes the dataset's path, and returns the new version."""
    result: Callable
    """Takes the rows before, and returns the rows after."""
    has_commit_id: bool = True


MORE = [*samples(6, 7), samples(7, 8)[0] | {"note": "appended", "mask": blob(7, "mask")}]
NEIGHBOURS = samples(20, 23)
CORRECTIONS = keyed([4, 1], label=[40, None], note=[None, "updated"])
SCORES = keyed([5, 0, 3], score=[0.5, 1.5, None], thumb=[b"five", None, b""])


def prepare(origin, folder="."):
    """Makes `data` and a `neighbour` to link to, and returns the rows of `data`."""
    fs.write(table(NEIGHBOURS), Path(folder, "neighbour"))
    return begin_with_notes(origin, Path(folder, "data"))


def _write(source, **options):
    return lambda root: fs.write(source, root, commit_id="job", **options)


def _link_neighbour(root):
    source = f"FROM {quoted(Path(root).with_name('neighbour'))}"
    return fs.write(source, root, mode="append", link=True, commit_id="job")


def _reverse_in_place(root):
    source = f"SELECT basename, image, label, note, mask FROM {quoted(root)} ORDER BY sample_id DESC"
    return fs.write(source, root, mode="overwrite", link=True, commit_id="job")


def _measure(batch):
    return {"size": [len(image) for image in batch["image"]], "mirror": [image[::-1] for image in batch["image"]]}


def _add_sizes(root):
    return fs.add_layer(root, "sizes", _measure, columns=["image"], where="sample_id < 4", output="numpy")


def _with_sizes(rows):
    return [row | {"size": len(row["image"]), "mirror": row["image"][::-1]} for row in rows[:4]] + rows[4:]


def _only(rows, *names):
    return [{name: row[name] for name in names if name in row} for row in rows]


OPERATIONS = {
    "append": Operation(_write(table(MORE), mode="append"), lambda rows: rows + MORE),
    "overwrite": Operation(_write(table(samples(10, 14)), mode="overwrite"), lambda rows: samples(10, 14)),
    "update": Operation(_write(CORRECTIONS, mode="update"), lambda rows: changed(rows, CORRECTIONS)),
    "layer": Operation(_write(SCORES, layer="scores"), lambda rows: changed(rows, SCORES)),
    "layer append": Operation(
        _write(notes([5, 1]), layer="notes", mode="append"), lambda rows: changed(rows, notes([5, 1]))
    ),
    "layer overwrite": Operation(
        _write(notes([3]), layer="notes", mode="overwrite"),
        lambda rows: changed(without(rows, "note", "mask"), notes([3])),
    ),
    "link append": Operation(_link_neighbour, lambda rows: rows + NEIGHBOURS),
    "link overwrite": Operation(
        _reverse_in_place, lambda rows: _only(rows[::-1], "basename", "image", "label", "note", "mask")
    ),
    "add_layer": Operation(_add_sizes, _with_sizes, False),
    "delete": Operation(
        lambda root: fs.delete(root, "label = 1"), lambda rows: [row for row in rows if row["label"] != 1], False
    ),
    "drop_layer": Operation(
        lambda root: fs.drop_layer(root, "notes"), lambda rows: without(rows, "note", "mask"), False
    ),
    "restore": Operation(lambda root: fs.restore(root, 1), lambda rows: samples(0, 6), False),
}
