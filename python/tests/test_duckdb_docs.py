"""The examples of docs/duckdb.md run as they are written."""

import re
from pathlib import Path

import ferrosql.duckdb
from support.datasets import add_layer, blob, write
from support.duck import connect, fetch, fetch_counting, needs_v2_api

PAGE = (Path(__file__).resolve().parents[2] / "docs/duckdb.md").read_text()


def examples(language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


def statements(*, that_copy):
    every = re.split(r";.*\n", "".join(examples("sql")))[:-1]
    return [statement for statement in every if statement.startswith("COPY") == that_copy]


def write_flowers():
    write("flowers", [{"image": blob(i), "label": i % 5} for i in range(200)])
    add_layer("flowers", "quality", [(i, {"score": i / 200}) for i in range(200)])


def test_python_examples():
    write_flowers()
    for example in examples("python"):
        exec(example, {})


def test_sql_examples_give_rows_and_read_no_other_blobs():
    write_flowers()
    connection = connect()
    for statement in statements(that_copy=False):
        result, blobs = fetch_counting(connection, statement)
        assert result, statement
        assert blobs == sum(isinstance(value, bytes) for row in result for value in row), statement


@needs_v2_api
def test_copy_examples():
    write_flowers()
    connection = connect()
    assert [fetch(connection, statement)[0][0] for statement in statements(that_copy=True)] == [40, 40, 19, 80]
    assert fetch(connection, "SELECT count(is_large) FROM 'roses'") == [(80,)]


def test_the_releases_that_it_names():
    for release, build in re.findall(r"^\| (\d\.\d\.\d).*? \| `(\S+)` \|", PAGE, re.MULTILINE) or [("none", "")]:
        assert ferrosql.duckdb.extension_path(release).parent.name == build
