"""`COPY` to Parquet, Arrow, CSV and JSON files."""

import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.queries import measure, rows

READERS = {"parquet": pq.read_table, "arrow": lambda path: pa.ipc.open_file(path).read_all()}
formats = pytest.mark.parametrize("kind", READERS)
ROWS = 20_000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng, path = random.Random(0), tmp_path_factory.mktemp("export") / "data"
    images = [None if i % 11 == 0 else rng.randbytes(rng.randrange(40)) for i in range(ROWS)]
    fs.write(pa.table({"image": images, "n": rng.sample(range(ROWS), ROWS), "box": [[0.5]] * ROWS}), path)
    return f"'{path}'"


@formats
@pytest.mark.parametrize("target", ["'out.{}'", "'new/a *[1].bin' STORED AS {}", "'plain' STORED AS {}"])
@pytest.mark.parametrize("clause", ["", "ORDER BY n DESC", "WHERE n < 0"])
def test_real_bytes_in_order(data, kind, target, clause):
    query = f"SELECT * FROM {data} {clause}"
    expected = fs.sql(query).to_arrow()
    assert rows(f"COPY ({query}) TO {target.format(kind)}") == [(expected.num_rows,)]
    assert READERS[kind](target.format(kind).split("'")[1]).to_pydict() == expected.to_pydict()


@formats
def test_only_the_result_s_blobs_are_read(data, kind):
    with measure() as io:
        fs.sql(f"COPY (SELECT image FROM {data} WHERE image_len > 0 ORDER BY n LIMIT 3) TO 'out.{kind}'")
    assert io.blobs == 3


@pytest.mark.parametrize("kind", [*READERS, "csv", "json"])
def test_a_failing_query_leaves_the_old_file(data, kind):
    Path(f"out.{kind}").write_bytes(b"old")
    with pytest.raises(fs.QueryError):
        fs.sql(f"COPY (SELECT image, 1 // (sample_id - {ROWS - 1}) AS x FROM {data}) TO 'out.{kind}'")
    assert (os.listdir(), Path(f"out.{kind}").read_bytes()) == ([f"out.{kind}"], b"old")


@formats
def test_dictionaries_that_differ_by_batch(data, kind):
    fs.sql(f"COPY (SELECT arrow_cast(basename, 'Dictionary(Int32, Utf8)') AS name FROM {data}) TO 'out.{kind}'")
    assert READERS[kind](f"out.{kind}")["name"].to_pylist() == [
        name for (name,) in rows(f"SELECT basename FROM {data}")
    ]


def test_parquet_options(data):
    fs.sql(f"COPY (SELECT image FROM {data}) TO 'out.parquet' OPTIONS (compression 'snappy', max_row_group_size 5000)")
    footer = pq.read_metadata("out.parquet")
    assert (footer.num_row_groups, footer.row_group(0).column(0).compression) == (4, "SNAPPY")


@pytest.mark.parametrize(
    ("target", "clause", "text"),
    [
        ("'out' STORED AS csv", "", 'n,t\n2,"a,b"\n1,\n'),
        ("'out' STORED AS csv OPTIONS (delimiter ';', has_header false)", "", "2;a,b\n1;\n"),
        ("'out' STORED AS csv", "WHERE n < 0", "n,t\n"),
        ("'out' STORED AS json", "", '{"n":2,"t":"a,b"}\n{"n":1}\n'),
    ],
)
def test_text_files(target, clause, text):
    fs.sql(f"COPY (SELECT * FROM (VALUES (1, NULL), (2, 'a,b')) AS v(n, t) {clause} ORDER BY n DESC) TO {target}")
    assert Path("out").read_text() == text


@pytest.mark.parametrize("kind", [*READERS, "csv", "json"])
def test_an_unknown_option(data, kind):
    with pytest.raises(fs.Error, match="colour"):
        fs.sql(f"COPY (SELECT image FROM {data}) TO 'out.{kind}' OPTIONS (colour 'red')")


@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (odd)"])
def test_a_folder_of_parquet_files(data, partitions):
    query = f"SELECT image, n, CAST(n % 2 AS VARCHAR) AS odd FROM {data}"
    fs.sql(f"COPY ({query}) TO 'out/' STORED AS parquet {partitions}")
    found = pyarrow.dataset.dataset("out").to_table(columns=["image", "n"])
    expected = fs.sql(query).to_arrow().select(["image", "n"])
    assert found.sort_by("n") == expected.sort_by("n") if partitions else found == expected


def test_a_pipe_is_not_replaced():
    os.mkfifo("out.parquet")
    with pytest.raises(fs.ArgumentError, match="pipe"):
        fs.sql("COPY (SELECT 1 AS n) TO 'out.parquet'")
    assert Path("out.parquet").is_fifo()
