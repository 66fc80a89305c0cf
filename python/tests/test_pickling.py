"""Queries, sessions, loaders and datasets survive pickling, on the versions that they had."""

import copy
import os
import pickle
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.loading import first, ids, resumed, saved
from support.pictures import encode, photo
from support.processes import run
from support.queries import tuples


class Shuffled(fs.Loader):
    def __init__(self, source):
        super().__init__(source, 4, shuffle=True)
        self.note = "kept"


def again(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def data():
    write("data", numbered(20))


@pytest.fixture
def session(data):
    session = fs.Session(threads=1)
    session.register("photos", "data")
    session.register("Names", pa.table({"label": [0, 1, 2], "name": ["a", "b", "c"]}))
    session.register("unused", pa.table({"filler": [bytes(100_000)]}))
    session.sql("SET datafusion.sql_parser.default_null_ordering = 'nulls_first'")
    session.sql("CREATE VIEW named AS SELECT sample_id, name FROM photos JOIN names USING (label)")
    session.sql("CREATE TABLE few AS SELECT * FROM named WHERE sample_id < 9")
    return session


TEXT = "SELECT sample_id, nullif(name, ?) AS name FROM few ORDER BY 2, 1"


def test_a_query_carries_the_tables_that_it_names_as_they_were(session):
    query = session.sql(TEXT, ["b"])
    expected = tuples(query)
    session.sql("DROP TABLE few")
    session.register("names", pa.table({"label": [0], "name": ["z"]}))
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert tuples(again(again(query))) == expected
    assert (expected[0], len(expected)) == ((1, None), 9)
    assert len(pickle.dumps(query)) < 10_000


def test_a_session_carries_its_settings_and_tables(session):
    assert tuples(again(session).sql(TEXT, ["b"])) == tuples(session.sql(TEXT, ["b"]))
    assert again(session).sql("FROM unused").count() == 1


def test_prepared_statements_and_other_schemas_leave_a_query_alone(session):
    for statement in ("PREPARE p AS FROM few", "CREATE SCHEMA other", "CREATE VIEW other.few AS SELECT 1"):
        session.sql(statement)
    assert again(session.sql("FROM few")).count() == 9


def test_a_query_stays_on_its_version():
    fs.write(pa.table({"n": range(30)}), "data")
    whole = fs.sql("SELECT data.n FROM 'data'")
    queries = [whole, *whole.split(0.5)]
    fs.write(pa.table({"n": range(30)}), "data", mode="append")
    assert [tuples(again(query)) for query in queries] == [tuples(query) for query in queries]


@pytest.mark.parametrize("external", [False, True])
def test_a_table_moves_on_with_an_insert(external):
    fs.write(pa.table({"n": [1]}), "data")
    session = fs.Session()
    if external:
        session.sql("CREATE EXTERNAL TABLE Numbers STORED AS ferroload LOCATION 'data'")
    else:
        session.register("Numbers", "data")
    before = session.sql("SELECT n FROM numbers")
    session.sql("INSERT INTO numbers (n) VALUES (2)")
    assert [tuples(again(query)) for query in (before, session.sql("SELECT n FROM numbers"))] == [[(1,)], [(1,), (2,)]]


def test_a_folder_query():
    Path("photos/cat").mkdir(parents=True)
    Path("photos/cat/a.jpg").write_bytes(encode(photo(8, 8)))
    query = fs.read_folder("photos")
    os.chdir("photos")
    assert tuples(again(query)) == tuples(query)


def test_what_cannot_be_planned_again_is_refused(session):
    outcome = session.sql("INSERT INTO few VALUES (99, 'z')")
    for query in (outcome, session.sql("FROM few")):
        with pytest.raises(fs.UnsupportedError, match="cannot be pickled"):
            pickle.dumps(query)
    assert max(ids(again(fs.Loader(session.sql("FROM few"), 4)))) == 99


SOURCES = {
    "text": lambda: "SELECT sample_id, image FROM 'data'",
    "expression": lambda: "SELECT sample_id, image, md5(image) FROM 'data'",
    "unrepeatable": lambda: "SELECT sample_id, image FROM 'data' ORDER BY uuid() LIMIT 15",
    "references": lambda: fs.sql("SELECT sample_id, image FROM read_ferroload('data', refs => true)").to_arrow(),
    "bytes": lambda: fs.sql("SELECT sample_id, image FROM 'data'").to_arrow().to_reader(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_loaders_copy_goes_on_from_the_same_place_by_itself(data, source):
    loader = Shuffled(SOURCES[source]())
    first(loader, 2)
    resumed(loader, saved(loader))
    copies = [again(loader), copy.deepcopy(loader)]
    expected = [ids(loader), ids(loader)]
    for other in copies:
        assert isinstance(other, Shuffled) and other.note == "kept"
        batches = list(other)
        assert [ids(batches), ids(other)] == expected
        assert [image for batch in batches for image in batch["image"]] == [blob(i) for i in expected[0]]


def test_in_a_fresh_process(data):
    datasets = [fs.Dataset(source(), output="numpy") for source in SOURCES.values()]
    Path("datasets.pickle").write_bytes(pickle.dumps(datasets))
    script = """
        import pickle

        print([dataset[3]["image"] for dataset in pickle.load(open("datasets.pickle", "rb"))], "torch" in sys.modules)
    """
    assert run(script) == f"{[dataset[3]['image'] for dataset in datasets]} False"
