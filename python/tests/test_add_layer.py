"""`fs.add_layer` runs a function on the rows that a layer lacks, and never mixes two functions' values."""

import argparse
import functools
from collections import deque
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support.datasets import blob
from support.pictures import encode, photo
from support.queries import column, measure
from support.writing import (
    assert_holds,
    begin,
    begin_with_notes,
    either_origin,
    history,
    read,
    refused,
    samples,
    table,
    unchanged,
)

batches = []
# A list or a set would be one of the function's settings.
failing_ids = deque()


@pytest.fixture(autouse=True)
def _forget():
    batches.clear()
    failing_ids.clear()


def sizes(batch):
    if set(failing_ids) & set(batch["sample_id"].tolist()):
        raise ZeroDivisionError("the model broke")
    batches.append(batch)
    return {"size": [len(image) for image in batch["image"]], "mirror": [image[::-1] for image in batch["image"]]}


def with_sizes(rows):
    return [row | {"size": len(row["image"]), "mirror": row["image"][::-1]} for row in rows]


def computed():
    """The ids that `sizes` was given since the last call."""
    ids = [i for batch in batches for i in batch["sample_id"].tolist()]
    batches.clear()
    return ids


def compiled(body):
    """Functions that differ in nothing but their body, as one does after an edit."""
    return eval(f"lambda batch: {body}")


@either_origin
def test_every_row_is_computed_once_in_batches(origin):
    old = begin(origin, count=10)
    assert fs.add_layer("data", "sizes", sizes, batch_size=4) == 2
    assert [len(batch["image"]) for batch in batches] == [4, 4, 2]
    assert {"sample_id", "basename", "image", "label"} <= batches[0].keys()
    assert isinstance(batches[0]["label"], torch.Tensor)
    assert computed() == list(range(10))
    assert_holds(with_sizes(old))
    with unchanged():
        assert fs.add_layer("data", "sizes", sizes) == 2
    assert computed() == []


def test_where_picks_rows_and_a_later_call_does_the_rest():
    old = begin()
    with measure() as io:
        fs.add_layer("data", "sizes", sizes, where="label = 1 OR basename = 's0'")
    assert (computed(), io.blobs) == ([0, 1, 4], 3)
    fs.add_layer("data", "sizes", sizes, where="label = 1 OR label = 2")
    assert computed() == [2, 5]
    fs.add_layer("data", "sizes", sizes)
    assert computed() == [3]
    assert_holds(with_sizes(old))


def test_after_an_append_and_a_delete_only_new_rows_are_computed():
    begin()
    fs.add_layer("data", "sizes", sizes)
    computed()
    fs.write(table(samples(6, 9)), "data", mode="append")
    fs.delete("data", "sample_id < 2")
    with measure() as io:
        assert fs.add_layer("data", "sizes", sizes) == 5
    assert (computed(), io.blobs) == ([4, 5, 6], 3)
    assert_holds(with_sizes(samples(2, 9)))


def test_an_exception_keeps_the_finished_batches():
    old = begin(count=10)
    failing_ids.append(7)
    with pytest.raises(ZeroDivisionError, match="the model broke"):
        fs.add_layer("data", "sizes", sizes, batch_size=3)
    assert computed() == list(range(6))
    assert_holds(with_sizes(old[:6]) + old[6:])
    failing_ids.clear()
    fs.add_layer("data", "sizes", sizes, batch_size=3)
    assert computed() == [6, 7, 8, 9]
    assert_holds(with_sizes(old))


def test_an_exception_in_the_first_batch_makes_no_version():
    begin()
    failing_ids.append(0)
    with refused(ZeroDivisionError):
        fs.add_layer("data", "sizes", sizes)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("batch['label'] + 1", "batch['label'] + 2"),
        ("batch['label'] + 1", "batch['label'] - 1"),
        ("batch['label'].sin()", "batch['label'].cos()"),
        ("[n + 'a' for n in batch['basename']]", "[n + 'b' for n in batch['basename']]"),
    ],
    ids=["constant", "operator", "name", "nested code"],
)
def test_a_changed_function_is_refused_unless_it_replaces_every_value(first, second):
    first, second = (f"{{'v': {values}}}" for values in (first, second))
    for root in ("data", "fresh"):
        begin(root=root)
    fs.add_layer("data", "extra", compiled(first), where="sample_id < 2")
    assert fs.add_layer("data", "extra", compiled(first), where="sample_id < 4") == 3
    with refused(fs.ExistsError, "extra", "replace"):
        fs.add_layer("data", "extra", compiled(second))
    fs.add_layer("data", "extra", compiled(second), where="sample_id > 0", replace=True)
    fs.add_layer("fresh", "extra", compiled(second), where="sample_id > 0")
    assert_holds(read("fresh"))


def test_a_changed_decoder_is_refused():
    fs.write(pa.table({"image": [encode(photo(16, 16))] * 2}), "data")
    width = compiled("{'v': [image.shape[-1] for image in batch['image']]}")
    fs.add_layer("data", "extra", width, decode={"image": fs.Image(8)}, where="sample_id = 0")
    with refused(fs.ExistsError, "extra"):
        fs.add_layer("data", "extra", width, decode={"image": fs.Image(4)})
    fs.add_layer("data", "extra", width, decode={"image": fs.Image(8)})
    assert column("SELECT v FROM 'data'") == [8, 8]


class Scorer:
    def __init__(self, model):
        self.model = model

    def __call__(self, batch):
        return score(self.model, batch)


def score(model, batch):
    return {"v": model(batch["label"].float()[:, None]).detach()[:, 0]}


@pytest.mark.parametrize(
    "holding",
    [
        lambda model: lambda batch: score(model, batch),
        lambda model: functools.partial(score, model),
        Scorer,
        lambda model: Scorer(model).__call__,
    ],
    ids=["closure", "partial", "object", "method"],
)
def test_other_weights_are_refused(holding):
    def seeded(seed):
        torch.manual_seed(seed)
        return holding(torch.nn.Linear(1, 1))

    begin()
    fs.add_layer("data", "extra", seeded(0), where="sample_id < 2")
    with refused(fs.ExistsError, "extra", "replace"):
        fs.add_layer("data", "extra", seeded(1))
    assert fs.add_layer("data", "extra", seeded(0)) == 3


class Shifter:
    def __init__(self, shift):
        self.shift, self.calls = shift, 0

    @torch.no_grad()
    def __call__(self, batch):
        self.calls += 1
        return {"v": batch["label"] + self.shift}


def logging_closure(shift):
    calls, log = 0, []

    def shifted(batch):
        nonlocal calls
        calls += 1
        log.append(calls)
        return {"v": batch["label"] + shift}

    return shifted


def tallying_closure(shift):
    shifts, counts, last, seen = {"by": shift}, {"rows": 0}, {"ids": []}, set()

    def shifted(batch, cache={}):  # noqa: B006
        ids, out = batch["sample_id"].tolist(), {}
        counts["rows"] += len(ids)
        last["ids"].extend(ids)
        seen.update(ids)
        cache.setdefault("model", object())
        out["v"] = batch["label"] + shifts["by"]
        return out

    return shifted


def reading_global(value):
    return eval("lambda batch: {'v': [str(SETTING) for _ in batch['label']]}", {"SETTING": value})


@pytest.mark.parametrize(
    "reading",
    [
        lambda n: eval("lambda batch: {'v': batch['label'] + SHIFT}", {"SHIFT": n}),
        lambda n: eval("lambda batch: {'v': [PROMPTS[0] for _ in batch['label']]}", {"PROMPTS": [f"a photo of {n}"]}),
        lambda n: eval("lambda batch: {'v': batch['label'] + args.shift}", {"args": argparse.Namespace(shift=n)}),
        lambda n: functools.partial(lambda shifts, batch: {"v": batch["label"] + shifts[0]}, [n]),
        logging_closure,
        Shifter,
        lambda n: Shifter(n).__call__,
        lambda n: lambda batch, shift=n: {"v": batch["label"] + shift},
        tallying_closure,
        lambda n: reading_global({"prompts": ["a", n], "unset": None}),
        lambda n: reading_global({"a", n}),
        lambda n: reading_global(Path(f"model-{n}")),
        lambda n: reading_global(np.where(np.arange(1000) == 777, n, 0)),
        lambda n: reading_global(torch.full((2, 3), n, dtype=torch.bfloat16)),
    ],
    ids=[
        *("global", "list", "namespace", "partial", "closure", "object", "method", "default", "tallies"),
        *("dict", "set", "path", "array", "tensor"),
    ],
)
def test_a_changed_setting_is_refused_and_a_counter_is_none(reading):
    begin()
    first = reading(1)
    for last in (1, 2):
        fs.add_layer("data", "extra", first, where=f"sample_id <= {last}")
    with refused(fs.ExistsError, "extra", "replace"):
        fs.add_layer("data", "extra", reading(2))
    assert fs.add_layer("data", "extra", reading(1)) == 4


def test_a_given_key_stands_for_the_code():
    begin(count=2)
    fs.add_layer("data", "extra", compiled("{'v': [1]}"), key="model 1", where="sample_id = 0")
    with refused(fs.ExistsError, "extra"):
        fs.add_layer("data", "extra", compiled("{'v': [1]}"), key="model 2")
    fs.add_layer("data", "extra", compiled("{'v': [2]}"), key="model 1")
    assert column("SELECT v FROM 'data'") == [1, 2]


def test_a_replacement_that_stops_halfway_leaves_no_old_value():
    old = begin()
    fs.add_layer("data", "sizes", compiled("{'size': [-1] * 6, 'mirror': [b'old'] * 6}"))
    failing_ids.append(4)
    with pytest.raises(ZeroDivisionError):
        fs.add_layer("data", "sizes", sizes, batch_size=2, replace=True)
    assert_holds(with_sizes(old[:4]) + old[4:])
    failing_ids.clear()
    fs.add_layer("data", "sizes", sizes)
    assert computed() == list(range(6))
    assert_holds(with_sizes(old))


@either_origin
def test_a_layer_that_was_made_otherwise_is_refused_unless_replaced(origin):
    begin_with_notes(origin)
    with refused(fs.ExistsError, "notes"):
        fs.add_layer("data", "notes", sizes, columns=["image"])
    fs.add_layer("data", "notes", sizes, columns=["image"], replace=True)
    assert_holds(with_sizes(samples(0, 6)))
    assert (history(), read(version=2)[4]["mask"]) == ([1, 2, 3], blob(4, "mask"))


def test_a_class_is_made_once_and_only_if_there_are_rows():
    fs.write(pa.table({"x": range(5)}), "numbers")
    made = []

    class Scaler:
        def __init__(self, factor=2):
            made.append(factor)

        def __call__(self, batch):
            return {f"times{made[-1]}": batch["x"] * made[-1]}

    for _ in range(2):
        fs.add_layer("numbers", "doubled", Scaler, batch_size=2, output="numpy")
        fs.add_layer("numbers", "tripled", functools.partial(Scaler, 3), batch_size=2, output="numpy")
    assert made == [2, 3]
    assert list(fs.sql("SELECT times2, times3 FROM 'numbers' WHERE x = 4").rows()) == [{"times2": 8, "times3": 12}]
    with pytest.raises(fs.ArgumentError, match="__call__"):
        fs.add_layer("numbers", "nothing", object, output="numpy")
