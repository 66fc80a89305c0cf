"""What is particular to `image_tensor` in DuckDB."""

import io

import duckdb
import numpy as np
import pytest
from PIL import Image

from support.datasets import numbered, write
from support.duck import connect, fetch, fetch_counting
from support.processes import needs_proc, run_watching_memory

MIB = 2**20


def png(side, colour=0):
    Image.new("L", (side, side), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_it_runs_above_a_top_n():
    write("data", [{"image": png(4, i), "score": i * 7 % 200} for i in range(200)])
    rows, read = fetch_counting(connect(), "SELECT image_tensor(image, 2) FROM 'data' ORDER BY score LIMIT 3")
    assert [np.load(io.BytesIO(pixels))[0, 0, 0] for (pixels,) in rows] == [0, 143, 86]
    assert read == 3


def test_try_turns_a_bad_image_into_null():
    write("data", [{"image": png(1)}, {"image": b"<html>"}])
    connection = connect()
    with pytest.raises(duckdb.InvalidInputException, match="cannot decode a blob of 6 bytes"):
        fetch(connection, "SELECT image_tensor(image, 8) FROM 'data'")
    assert fetch(connection, "SELECT octet_length(TRY(image_tensor(image, 8))) FROM 'data'") == [(131,), (None,)]


def test_a_blob_that_is_in_no_dataset():
    ((pixels,),) = fetch(connect(), "SELECT image_tensor(?, 2)", [png(6, 9)])
    assert np.array_equal(np.load(io.BytesIO(pixels)), np.full((2, 2, 3), 9))


@needs_proc
def test_a_batch_of_results_keeps_to_the_memory_limit():
    write("data", [{"image": png(1024)}] * 400)
    script = """
        import duckdb, ferrosql.duckdb
        connection = ferrosql.duckdb.connect(config={"memory_limit": "300MB", "threads": 2})
        text = "SELECT sum(octet_length(image_tensor(image, 1024))) >> 20 FROM read_ferroload('data'{})"
        try:
            connection.sql(text.format("")).fetchall()
        except duckdb.Error as error:
            assert "400 results of image_tensor" in str(error) and "batch_rows" in str(error), error
            print(connection.sql(text.format(", batch_rows => 20")).fetchall()[0][0])
    """
    output, peak = run_watching_memory(script)
    assert output == "1200"
    assert peak < 600 * MIB


@pytest.mark.parametrize("rows", [1, 7, 49, 50, 5000])
def test_batch_rows_changes_no_row(rows):
    write("data", numbered(50))
    connection = connect()
    assert fetch(connection, f"FROM read_ferroload('data', batch_rows => {rows})") == fetch(connection, "FROM 'data'")


@pytest.mark.parametrize("rows", ["0", "-1", "1.5", "'many'"])
def test_batch_rows_is_a_count(rows):
    write("data", numbered(1))
    with pytest.raises(duckdb.Error, match="batch_rows takes a number above 0"):
        fetch(connect(), f"FROM read_ferroload('data', batch_rows => {rows})")
