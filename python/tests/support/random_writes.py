"""Random operations on the dataset `data`, each done both to it and to a model in plain Python."""

import copy
import itertools
import random
from dataclasses import dataclass, field
from datetime import timedelta

import ferroload
import pyarrow as pa

import ferrosql as fs
from support import datasets
from support.datasets import NONE, blob
from support.writing import history, present

# ferroload stored these with a type that differs by part.
DRIFTING = ("age", "weight", "code")
VALUES = {
    pa.int64(): lambda rng: rng.randrange(-5, 1000),
    pa.float64(): lambda rng: rng.randrange(80) / 4,
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.string(): lambda rng: rng.choice(["ant", "", "élan", "7", "None"]),
    pa.binary(): lambda rng: rng.choice([b"", blob(rng.randrange(10**6)), rng.randbytes(600)]),
    pa.list_(pa.float32(), 2): lambda rng: [rng.randrange(8) / 4, 1.0],
}


@dataclass
class Layer:
    columns: list
    covered: set
    """By basename, which is unique here."""
    is_computed: bool = False


@dataclass
class State:
    rows: list
    types: dict
    layers: dict = field(default_factory=dict)


class Player:
    """Each public method but `begin_*` makes one change, and notes the version that should have come of it."""

    def __init__(self, seed):
        self.rng, self._numbers = random.Random(seed), itertools.count()
        self.state = State([], {"image": pa.binary(), "label": pa.int64()})
        self.versions = {}

    def _committed(self, version, has_changed=True):
        assert version == max(self.versions, default=0) + has_changed
        self.versions[version] = copy.deepcopy(self.state)

    def _some(self, items, least=0):
        items = list(items)
        return self.rng.sample(items, self.rng.randint(min(least, len(items)), len(items)))

    def _value(self, name, null_chance=0.25):
        return None if self.rng.random() < null_chance else VALUES[self.state.types[name]](self.rng)

    def _new_columns(self, kinds):
        types = {f"c{next(self._numbers)}": kind for kind in kinds}
        self.state.types |= types
        return list(types)

    def _new_rows(self, count, columns):
        names = (f"s{next(self._numbers)}" for _ in range(count))
        return [present({"basename": name} | {column: self._value(column) for column in columns}) for name in names]

    def _stream(self, rows, columns, keys=("basename",)):
        types = {"sample_id": pa.int64(), "basename": pa.string()} | self.state.types
        schema = pa.schema({name: types[name] for name in [*keys, *self._some(columns, len(columns))]})
        return pa.Table.from_pylist(rows, schema).to_reader(max_chunksize=self.rng.choice([1, 3, 100]))

    def _set(self, i, values):
        row = self.state.rows[i] = present(self.state.rows[i] | values)
        for layer in self.state.layers.values():
            if values.keys() & layer.columns:
                layer.covered.add(row["basename"])

    def _write_by_id(self, ids, columns, **options):
        source = []
        for i in ids:
            row = self.state.rows[i]
            # An update clears only values that are there: whether a NULL makes a layer cover a row is left open.
            nullable = row if options["mode"] == "update" else columns
            values = {name: self._value(name, 0.25 * (name in nullable)) for name in columns}
            source.append({"sample_id": i, "basename": row["basename"]} | values)
            self._set(i, values)
        version = fs.write(self._stream(source, columns, ("sample_id", "basename")), "data", **options)
        self._committed(version, bool(ids))

    def _lacking(self, layer):
        return [i for i, row in enumerate(self.state.rows) if row["basename"] not in layer.covered]

    def _forget_layer(self, name):
        for column in self.state.layers.pop(name).columns:
            del self.state.types[column]
            for row in self.state.rows:
                row.pop(column, None)

    def _pick_layer(self, is_computed=None):
        names = [name for name, layer in self.state.layers.items() if is_computed in (None, layer.is_computed)]
        return self.rng.choice(names) if names else None

    def _free_layer_name(self):
        """The name of a dropped layer comes up again."""
        return next(name for n in itertools.count() if (name := f"layer{n}") not in self.state.layers)

    def begin_with_ferrosql(self):
        self._new_columns(VALUES)
        self.state.rows = self._new_rows(8, self.state.types)
        self._committed(fs.write(self._stream(self.state.rows, self.state.types), "data"))

    def begin_with_ferroload(self):
        """With drifting types, and a layer whose ids are unsorted, repeated and partly outside the dataset."""
        rows = self._new_rows(9, ["image"])
        for i, row in enumerate(rows):
            row |= {"label": i % 3, "age": NONE if i == 4 else i, "code": (i, 1.5, "x")[i // 3]}
            row |= [{"weight": i}, {}, {"weight": i + 0.5}][i // 3]
        datasets.write_parts("data", [rows[:3], rows[3:6], rows[6:]])
        self.state.types |= {"age": pa.int64(), "weight": pa.float64(), "code": pa.string()}
        self.state.rows = [row | {"code": str(row["code"])} for row in rows]
        del self.state.rows[4]["age"]
        self._committed(1)
        entries = [(i, {"stage": n, "mask": blob(n, "mask")}) for n, i in enumerate([7, 2, 10, 5, 2, 0, 9])]
        datasets.add_layer("data", "scattered", entries, ["mask"])
        self.state.types |= {"stage": pa.int64(), "mask": pa.binary()}
        self.state.layers["scattered"] = Layer(["stage", "mask"], set())
        for i, values in entries:
            if i < len(rows):
                self._set(i, values)
        self._committed(2)

    def append(self):
        count = self.rng.choice([0, 1, 2, 3, 5])
        columns = self._some(self.state.types, 1)
        if count and self.rng.random() < 0.4:
            columns += self._new_columns([self.rng.choice(list(VALUES))])
        rows = self._new_rows(count, columns)
        for row in rows:
            self.state.rows.append({})
            self._set(-1, row)
        self._committed(fs.write(self._stream(rows, columns), "data", mode="append"), bool(rows))

    def append_links(self):
        rows, other = self._new_rows(3, ["image", "label"]), f"other{next(self._numbers)}"
        fs.write(self._stream(rows, ["image", "label"]), other)
        self.state.rows += rows[::-1]
        self._committed(fs.write(f"SELECT * FROM '{other}' ORDER BY sample_id DESC", "data", mode="append", link=True))

    def overwrite(self):
        self.state = State([], {name: self.state.types[name] for name in ("image", "label")})
        self.state.rows = self._new_rows(self.rng.randint(4, 8), self.state.types)
        self._committed(fs.write(self._stream(self.state.rows, self.state.types), "data", mode="overwrite"))

    def overwrite_from_itself(self):
        self.state = State(self.state.rows[:0:-1], self.state.types)
        source = "SELECT * FROM 'data' WHERE sample_id > 0 ORDER BY sample_id DESC"
        self._committed(fs.write(source, "data", mode="overwrite", link=self.rng.random() < 0.6))

    def update(self):
        columns = self._some((name for name, kind in self.state.types.items() if kind != pa.binary()), 1)
        self._write_by_id(self._some(range(len(self.state.rows))), columns, mode="update")

    def write_layer(self):
        if self.state.rows:
            name = self._pick_layer() if self.rng.random() < 0.3 else None
            if name:
                self._forget_layer(name)
            mode, name = "overwrite" if name else "create", name or self._free_layer_name()
            layer = self.state.layers[name] = Layer(self._new_columns(self._some(VALUES, 1)), set())
            self._write_by_id(self._some(self._lacking(layer), 1), layer.columns, layer=name, mode=mode)

    def append_to_layer(self):
        if name := self._pick_layer(is_computed=False):
            layer = self.state.layers[name]
            self._write_by_id(self._some(self._lacking(layer), 1), layer.columns, layer=name, mode="append")

    def add_layer(self):
        if not self.state.rows:
            return
        if not (name := self._pick_layer(is_computed=True)):
            name = self._free_layer_name()
            self.state.layers[name] = Layer(self._new_columns([pa.int64(), pa.binary()]), set(), is_computed=True)
        size, data = self.state.layers[name].columns
        limit = self.rng.randint(1, len(self.state.rows) + 2)
        ids, seen = [i for i in self._lacking(self.state.layers[name]) if i < limit], []

        def derive(batch):
            seen.extend(batch["sample_id"].tolist())
            return {size: list(map(len, batch["basename"])), data: [text.encode() for text in batch["basename"]]}

        options = {"columns": ["image"], "where": f"sample_id < {limit}", "key": size, "output": "numpy"}
        version = fs.add_layer("data", name, derive, batch_size=2, **options)
        assert seen == ids
        for i in ids:
            basename = self.state.rows[i]["basename"]
            self._set(i, {size: len(basename), data: basename.encode()})
        self._committed(version, bool(ids))

    def map_with_ferroload(self):
        if self.state.rows:
            size, data = self._new_columns([pa.int64(), pa.binary()])

            # `map` takes an empty blob for a missing one.
            def derive(image):
                return len(image or b""), image[::-1] if image else None

            outputs = {size: "scalar", data: "bytes"}
            ferroload.Dataset.open("data").map(derive, "image", outputs, name=f"map_{size}", decode=False)
            self.state.layers[f"map_{size}"] = Layer([size, data], set())
            for i, row in enumerate(self.state.rows):
                self._set(i, dict(zip(outputs, derive(row.get("image")), strict=True)))
            self._committed(datasets.read_manifest("data")["version"])

    def drop_layer(self):
        if name := self._pick_layer():
            self._forget_layer(name)
            self._committed(fs.drop_layer("data", name))

    def delete(self):
        modulus, before = self.rng.randint(2, 6), self.state.rows
        remainder = self.rng.randrange(modulus)
        self.state.rows = [row for i, row in enumerate(before) if i % modulus != remainder]
        for layer in self.state.layers.values():
            layer.covered &= {row["basename"] for row in self.state.rows}
        self._committed(fs.delete("data", f"sample_id % {modulus} = {remainder}"), self.state.rows != before)

    def restore(self):
        version = self.rng.choice(list(self.versions))
        self.state = copy.deepcopy(self.versions[version])
        self._committed(fs.restore("data", version))

    def tag(self):
        version = self.rng.choice(list(self.versions))
        assert fs.tag("data", f"tag{next(self._numbers)}", version=version) == version

    def vacuum(self):
        keep = self.rng.randint(1, 5)
        tags = dict(zip(history(), history("tags"), strict=True))
        expired = [version for version in sorted(self.versions)[:-keep] if not tags[version]]
        assert fs.vacuum("data", delete=True, older_than=timedelta(0), keep_versions=keep).versions == expired
        for version in expired:
            del self.versions[version]
