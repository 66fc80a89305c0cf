"""`refs => true`: blobs as plain structs that can travel and be read later."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import SHARD, add_layer, blob, write
from support.processes import run
from support.queries import column, measure, tuples

BLOBS = [blob(0), None, blob(2), b"", blob(4)]
REFERENCES = "SELECT sample_id, image FROM read_ferroload('sets/data', refs => true)"


@pytest.fixture(autouse=True)
def root(_work_in_tmp_path):
    return write("sets/data", [{"image": value} for value in BLOBS])


def read_back(source, clause="ORDER BY sample_id"):
    session = fs.Session()
    session.register("saved", source)
    return [value for (value,) in tuples(session.sql(f"SELECT ferroload_read(image) FROM saved {clause}"))]


def through_parquet(query):
    pq.write_table(query.to_arrow(), "saved.parquet")
    return pq.read_table("saved.parquet")


def test_a_reference_says_where_the_bytes_are_and_reads_none(root):
    with measure() as read:
        references = fs.sql(REFERENCES).to_arrow()["image"]
    assert read.blobs == 0
    assert [field.name for field in references.type] == ["root", "shard", "offset", "length", "sample_id", "name_hash"]
    assert references[1].as_py() is None
    last = references[4].as_py()
    assert last["sample_id"] == 4
    assert (root / SHARD).read_bytes()[last["offset"] :][: last["length"]] == blob(4)


@pytest.mark.parametrize(
    "travel",
    [lambda query: query, lambda query: query.to_arrow(), lambda query: query.to_pandas(), through_parquet],
    ids=["query", "arrow", "pandas", "parquet"],
)
def test_references_survive_travel(travel):
    assert read_back(travel(fs.sql(REFERENCES))) == BLOBS


def test_references_do_not_depend_on_the_working_folder(monkeypatch):
    saved = fs.sql(REFERENCES).to_arrow()
    monkeypatch.chdir("sets")
    assert read_back(saved) == BLOBS


def test_saved_references_are_read_late():
    saved = fs.sql(REFERENCES).to_arrow()
    with measure() as read:
        assert read_back(saved, "ORDER BY sample_id DESC LIMIT 1") == [blob(4)]
    assert read.blobs == 1


def test_references_to_layers_and_to_several_datasets_in_one_column():
    write("sets/other", [{}])
    add_layer("sets/other", "extra", [(0, {"image": b"from a layer"})], ["image"])
    both = f"{REFERENCES} UNION ALL SELECT 5, image FROM read_ferroload('sets/other', refs => true)"
    assert read_back(fs.sql(both).to_arrow()) == [*BLOBS, b"from a layer"]


def test_loaders_and_writers_take_references_as_blobs():
    saved = fs.sql(REFERENCES + " WHERE image_len > 0").to_arrow()
    (batch,) = fs.Loader(saved, batch_size=3, output="numpy")
    fs.write(saved, "copy")
    assert batch["image"] == column("SELECT image FROM 'copy'") == [blob(0), blob(2), blob(4)]


def altered(**fields):
    table = fs.sql(REFERENCES + " LIMIT 1").to_arrow()
    return pa.Table.from_pylist([{"sample_id": 0, "image": table["image"][0].as_py() | fields}], table.schema)


@pytest.mark.parametrize("fields", [{"offset": 1024}, {"length": 1}, {"name_hash": 12345}], ids=str)
def test_an_altered_reference_gives_no_bytes(fields):
    with pytest.raises(fs.CorruptError, match=r"sample 0\b"):
        read_back(altered(**fields))


def test_a_reference_cannot_leave_its_root():
    write("private", [{"image": blob(0)}])
    reference = altered()["image"][0].as_py()
    for fields in (
        {"root": reference["root"].replace("sets/data", "private")},
        {"root": reference["root"].replace("sets/data", "sets/data/../../private")},
        {"shard": reference["shard"].replace("shard-00000.tar", f"../../../private/{SHARD}")},
    ):
        with pytest.raises(fs.AccessError):
            read_back(altered(**fields))


@pytest.mark.parametrize(
    "permission",
    ["fs.sql(\"SELECT 1 FROM 'sets/data'\").count()", "session = fs.Session(allow_roots=[sys.argv[1]])"],
    ids=["opened", "allowed"],
)
def test_another_process_must_open_or_allow_the_root(tmp_path, permission):
    through_parquet(fs.sql(REFERENCES))
    script = f"""
        import pyarrow.parquet as pq

        def attempt():
            session.register("saved", pq.read_table("saved.parquet"))
            try:
                print(next(session.sql("SELECT ferroload_read(image) AS data FROM saved").rows())["data"])
            except fs.AccessError:
                print("refused")

        session = fs.Session()
        attempt()
        {permission}
        attempt()
    """
    assert run(script, tmp_path / "sets").splitlines() == ["refused", str(blob(0))]
