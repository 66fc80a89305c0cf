"""Getting the extension into DuckDB, and calling its functions."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest

import ferrosql as fs
import ferrosql.duckdb
from support.datasets import add_layer, blob, numbered, write
from support.duck import OFFLINE, connect, expansion, fetch, to_arrow
from support.processes import run
from support.queries import quoted, rows

EVERY_FORM = """
    SELECT (SELECT image FROM 'data' WHERE label = 1), (SELECT max(v) FROM ferroload_layer('data', 'extra')),
        (SELECT ferroload_read(image) FROM read_ferroload('data', refs => true) WHERE label = 2),
        (SELECT name FROM ferroload_layers('data')), (SELECT max(version) FROM ferroload_versions('data'))
"""
ANSWER = [(blob(1), 7, blob(2), "extra", 2)]


@pytest.fixture(autouse=True)
def _dataset(_work_in_tmp_path):
    write("data", numbered(3))
    add_layer("data", "extra", [(0, {"v": 7})])


def test_connect_and_its_cursors():
    connection = connect()
    assert fetch(connection, EVERY_FORM) == fetch(connection.cursor(), EVERY_FORM) == ANSWER


def test_load_may_be_repeated():
    connection = duckdb.connect(config=OFFLINE | {"allow_unsigned_extensions": True})
    for _ in range(2):
        ferrosql.duckdb.load(connection)
        assert fetch(connection, EVERY_FORM) == ANSWER


def test_load_says_what_the_connection_lacks():
    with pytest.raises(fs.AccessError, match="allow_unsigned_extensions"):
        ferrosql.duckdb.load(duckdb.connect(config=OFFLINE))


@pytest.mark.parametrize("read_only", [False, True])
def test_a_database_file_is_left_as_it_was_and_released(read_only):
    duckdb.connect("own.db").execute("CREATE TABLE mine AS SELECT 1 AS x").close()
    before = Path("own.db").read_bytes()
    with connect(Path("own.db"), read_only=read_only) as one, connect("own.db", read_only=read_only) as two:
        assert fetch(one, EVERY_FORM) == fetch(two, EVERY_FORM) == ANSWER
        assert fetch(one, "SELECT current_database(), x FROM mine") == [("own", 1)]
    assert Path("own.db").read_bytes() == before
    assert run("import duckdb; print(duckdb.connect('own.db').execute('FROM mine').fetchall())") == "[(1,)]"


def test_a_saved_view_follows_the_dataset():
    with connect("own.db") as connection:
        connection.execute("CREATE VIEW saved AS SELECT image FROM 'data'")
    write("data", [{"image": b"new"}])
    script = "import ferrosql.duckdb; print(fs.duckdb.connect('own.db').execute('FROM saved').fetchall())"
    assert run(script) == "[(b'new',)]"


def test_the_build_that_each_release_gets():
    builds = [ferrosql.duckdb.extension_path(release).parent.name for release in ("v2.0.1", "2.0.0", "1.4.0", "2.1.0")]
    assert builds == ["v2.0.1", "stable", "stable", "stable"]
    with pytest.raises(fs.UnsupportedError, match=r"1\.3\.2"):
        ferrosql.duckdb.extension_path("1.3.2")


def test_the_package_works_without_duckdb():
    script = """
        sys.modules["duckdb"] = None
        import ferrosql.duckdb

        print(fs.sql("SELECT * FROM 'data'").count())
        try:
            ferrosql.duckdb.connect()
        except ImportError as error:
            print(error)
    """
    assert run(script).splitlines() == ["3", "ferrosql.duckdb needs DuckDB: pip install 'ferrosql[duckdb]'"]


@pytest.mark.parametrize("release", ["2.0.1", "2.1.0"], ids=["v2", "stable"])
def test_the_command_line(release):
    program = shutil.which("duckdb", path=Path(sys.executable).parent) or shutil.which("duckdb")
    script = f"""
        SET autoinstall_known_extensions = false;
        LOAD {quoted(ferrosql.duckdb.extension_path(release))};
        SELECT decode(image) AS text, v FROM 'data' JOIN ferroload_layers('data') ON true WHERE label = 0;
    """
    done = subprocess.run([program, "-unsigned", "-json", "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stderr, json.loads(done.stdout)) == ("", [{"text": blob(0).decode(), "v": 7}])


def test_other_names_are_left_to_duckdb():
    connection = connect()
    connection.execute("COPY (SELECT 5) TO 'five.parquet'; CREATE TABLE data AS SELECT 6")
    assert fetch(connection, "FROM 'five.parquet', data") == [(5, 6)]
    with pytest.raises(duckdb.CatalogException, match="nothing"):
        fetch(connection, "FROM nothing")


def test_arguments_may_be_parameters():
    text = "SELECT v FROM read_ferroload(?, version => ?, layers => ?, refs => ?) LIMIT 1"
    assert fetch(connect(), text, ["data", 2, ["extra"], True]) == [(7,)]


@pytest.mark.parametrize(
    "call",
    [
        "read_ferroload(1)",
        "read_ferroload('data', version => true)",
        "read_ferroload('data', version => 1.5)",
        "read_ferroload('data', version => -1)",
        "read_ferroload('data', layers => 'extra')",
        "read_ferroload('data', layers => [1])",
        "read_ferroload('data', refs => 'yes')",
        "read_ferroload('')",
        "read_ferroload('ftp://host/data')",
        "ferroload_layer('data', 1)",
    ],
)
def test_both_engines_refuse_an_argument_in_the_same_words(call):
    with pytest.raises(fs.Error) as expected:
        rows(f"SELECT * FROM {call}")
    with pytest.raises(duckdb.Error) as caught:
        fetch(connect(), f"SELECT * FROM {call}")
    assert str(expected.value) in str(caught.value)


def test_references_pass_between_the_engines():
    """Each dataset is opened by one engine only, and a reference is read only from an opened dataset."""
    write("other", [{"image": b"other"}])
    connection, session = connect(), fs.Session()
    session.register("given", to_arrow(connection, "SELECT image FROM read_ferroload('data', refs => true) LIMIT 1"))
    connection.register("given", session.sql("SELECT image FROM read_ferroload('other', refs => true)").to_arrow())
    text = "SELECT ferroload_read(image) AS bytes FROM given"
    assert list(session.sql(text).rows()) == [{"bytes": blob(0)}]
    assert fetch(connection, text) == [(b"other",)]


def test_a_prepared_statement_follows_the_dataset():
    connection = connect()
    fetch(connection, "PREPARE early AS SELECT image FROM 'data' LIMIT 1")
    assert fetch(connection, "EXECUTE early") == [(blob(0),)]
    write("data", [{"image": b"new"}])
    assert fetch(connection, "EXECUTE early") == [(b"new",)]


def test_a_plan_outlives_many_other_tables():
    connection = connect()
    planned = expansion(connection, "data")
    for number in range(300):
        fetch(connection, f"FROM '{shutil.copytree('data', f'copy{number}')}'")
    assert fetch(connection, f"SELECT image, v FROM ({planned}) LIMIT 1") == [(blob(0), 7)]


def test_a_plan_does_not_mix_two_datasets():
    connection = connect()
    text = f"SELECT label, v FROM ({expansion(connection, 'data')}) LIMIT 1"
    assert fetch(connection, text) == [(0, 7)]
    write("data", numbered(3, start=1))
    time.sleep(0.1)
    with pytest.raises(duckdb.Error, match="changed since the query was planned"):
        fetch(connection, text)


def test_a_loader_takes_references_from_a_relation():
    connection = connect()
    relation = connection.sql("SELECT image FROM read_ferroload('data', refs => true) WHERE label > 0")
    assert [batch["image"] for batch in fs.Loader(relation, batch_size=2, output="numpy")] == [[blob(1), blob(2)]]
