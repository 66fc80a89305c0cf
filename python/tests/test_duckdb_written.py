"""Whatever a series of writes leaves, DuckDB reads as `fs.sql` does."""

import random

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.duck import connect, fetch, to_arrow
from support.queries import rows

KINDS = {
    "small": [pa.int8(), pa.int32(), pa.int64()],
    "real": [pa.float32(), pa.float64()],
    "text": [pa.string(), pa.large_string()],
    "vector": [pa.list_(pa.float32(), 2)],
    "moment": [pa.timestamp("ms"), pa.timestamp("us")],
    "image": [pa.binary()],
    "sound": [pa.binary()],
}


def column(rng, name, count):
    def value(number):
        return {"text": f"t{number}", "vector": [number, 0.1], "real": number / 8, "moment": number * 1000}.get(
            name, number
        )

    numbers = [rng.randrange(100) for _ in range(count)]
    values = [blob(number, name) if name in ("image", "sound") else value(number) for number in numbers]
    return pa.array([None if rng.random() < 0.2 else value for value in values], rng.choice(KINDS[name]))


def some_ids(rng, source="'data'"):
    ids = fs.sql(f"SELECT sample_id, basename FROM {source}").to_arrow()
    return ids.take(pa.array(rng.sample(range(len(ids)), len(ids) * 2 // 3), pa.int64()))


def append(rng):
    count = rng.randrange(1, 9)
    columns = {name: column(rng, name, count) for name in rng.sample(list(KINDS), 3)}
    fs.write(pa.table(columns), "data", mode="append")


def grow_layer(rng):
    layer = rng.choice("ab")
    is_there = (layer,) in rows("SELECT name FROM ferroload_layers('data')")
    table = some_ids(rng, f"read_ferroload('data', lacking => '{layer}')" if is_there else "'data'")
    for name in rng.sample(list(KINDS), 3):
        table = table.append_column(f"{layer}_{name}", column(rng, name, len(table)))
    fs.write(table, "data", layer=layer, mode="append")


def update(rng):
    table, schema = some_ids(rng), fs.sql("FROM 'data'").schema
    for field in schema:
        if (name := field.name.rpartition("_")[2]) in ("small", "text", "vector", "label"):
            table = table.append_column(
                field.name, column(rng, name.replace("label", "small"), len(table)).cast(field.type)
            )
    fs.write(table, "data", mode="update")


def delete(rng):
    fs.delete("data", f"sample_id % 4 = {rng.randrange(1, 4)}")


def link(rng):
    fs.write(f"SELECT * FROM 'other' WHERE label = {rng.randrange(3)}", "data", mode="append", link=True)


def assert_same(con, text):
    con.register("expected", fs.sql(text).to_arrow())
    assert to_arrow(con, text).equals(to_arrow(con, "FROM expected")), text


@pytest.mark.parametrize("seed", range(4))
def test_after_each_write(seed):
    rng, con = random.Random(seed), connect()
    write("other", numbered(9))
    write("data", numbered(5)) if seed % 2 else fs.write("FROM 'other'", "data")
    for change in rng.sample([append, append, grow_layer, grow_layer, grow_layer, update, delete, link], 8):
        change(rng)
        assert_same(con, "FROM 'data'")
        assert_same(con, "FROM read_ferroload('data', refs => true)")
        for (layer,) in fetch(con, "SELECT name FROM ferroload_layers('data')"):
            assert_same(con, f"FROM ferroload_layer('data', '{layer}')")
            assert_same(con, f"FROM read_ferroload('data', lacking => '{layer}')")
            assert_same(con, f"SELECT count(*) AS n FROM read_ferroload('data', lacking => '{layer}', layers => [])")
        for name in set(fs.sql("FROM 'data'").schema.names) & {"small", "real", "a_small", "b_real"}:
            assert_same(
                con, f"SELECT sample_id, image FROM 'data' WHERE {name} > 7.5 ORDER BY {name}, sample_id LIMIT 3"
            )
    assert_same(con, "FROM read_ferroload('data', version => 3)")
    assert_same(con, "FROM ferroload_versions('data')")
