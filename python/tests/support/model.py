"""An untidy dataset, and the table that it should show, worked out in plain Python."""

import random

import pyarrow as pa

from support.datasets import NONE, add_layer, blob, write_parts

# The first part and the first layer each span two row groups.
PART_SIZES = (8500, 1, 700, 1500)
ROWS = sum(PART_SIZES)
WORDS = ("ant", "bee", "cat", "Dog", "élan", "", "None")

SCHEMA = pa.schema(
    {
        "sample_id": pa.int64(),
        "basename": pa.string(),
        "image": pa.large_binary(),
        "image_len": pa.int64(),
        "age": pa.int64(),
        "code": pa.string(),
        "flag": pa.bool_(),
        "label": pa.int64(),
        "position": pa.int64(),
        "score": pa.float64(),
        "weight": pa.float64(),
        "thumb": pa.large_binary(),
        "thumb_len": pa.int64(),
        "stage": pa.int64(),
        "word": pa.string(),
    }
)


def _sometimes(rng, chance, value):
    return value if rng.random() < chance else None


def _base_row(rng, part, i):
    # Floats are quarters, so that a sum is exact in any order.
    weights = (rng.randrange(20), None, rng.randrange(80) / 4 + 0.25, None)
    codes = (rng.randrange(120), 1.5, rng.choice(WORDS[:5]), rng.randrange(120))
    return {
        "image": rng.choices([blob(i), blob(i % 5), b"", None], [16, 1, 1, 2])[0],
        "age": NONE if part == 2 and i % 4 == 0 else _sometimes(rng, 0.9, rng.randrange(120)),
        "code": codes[part],
        "flag": _sometimes(rng, 0.8, rng.random() < 0.5),
        "label": rng.randrange(10),
        "position": i // 3,
        "score": _sometimes(rng, 0.2, rng.randrange(400) / 4),
        "weight": weights[part],
    }


def _layer_row(rng, number, **columns):
    thumb = _sometimes(rng, 0.6, blob(number, "thumb"))
    return {"thumb": thumb, "score": _sometimes(rng, 0.7, rng.randrange(400) / 4), **columns}


def _first_present(name, *sources):
    return next((row[name] for row in sources if row.get(name) is not None), None)


def _resolve(i, base, first, last):
    row = base | {"sample_id": i, "basename": f"s{i}", "code": str(base["code"])}
    row["age"] = None if base["age"] is NONE else base["age"]
    for name in ("score", "stage", "word"):
        row[name] = _first_present(name, base, first, last)
    for name in ("image", "thumb"):
        row[name] = _first_present(name, base, last, first)
        row[f"{name}_len"] = None if row[name] is None else len(row[name])
    return row


def build(root):
    """Writes the dataset and returns the table."""
    rng = random.Random(0)
    ids = iter(range(ROWS))
    parts = [[_base_row(rng, part, next(ids)) for _ in range(size)] for part, size in enumerate(PART_SIZES)]
    write_parts(root, parts)

    ordered = [(i, _layer_row(rng, i, stage=i // 500)) for i in range(ROWS) if i % 7 and not 3000 < i < 3500]
    add_layer(root, "ordered", ordered, ["thumb"])

    # Unsorted, with repeats and with ids past the end.
    scattered = [
        (
            rng.randrange(ROWS + 200),
            _layer_row(rng, ROWS + n, word=rng.choice(WORDS), image=_sometimes(rng, 0.5, blob(ROWS + n))),
        )
        for n in range(4000)
    ]
    add_layer(root, "scattered", scattered, ["image", "thumb"])

    first, last = dict(ordered), dict(scattered)
    base = [row for part in parts for row in part]
    rows = [_resolve(i, row, first.get(i, {}), last.get(i, {})) for i, row in enumerate(base)]
    return pa.Table.from_pylist(rows, SCHEMA)
