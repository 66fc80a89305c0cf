"""Files in object stores and on the web, and the command on files."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from ferrosql.cli import main
from support.files import numbered, read, save
from support.queries import quoted
from support.remote import MB, everything_shown
from support.stores import CLOUDS, READ_ONLY, on


@on(*CLOUDS)
@pytest.mark.parametrize("kind", ["parquet", "arrow", "csv", "jsonl.zst"])
def test_a_prefix_and_a_glob(store, kind):
    for part in range(5):
        save(f"data/part={part}/a.{kind}", numbered(3, 3 * part))
    url = store.upload()
    assert read(url) == read(f"{url}/*/a.{kind}") == read("data")
    with pytest.raises(FileNotFoundError, match=rf"b\.{kind} does not exist"):
        read(f"{url}/b.{kind}")


@on(*READ_ONLY)
def test_files_on_the_web(store):
    for part in range(2):
        save(f"data/{part}.csv.gz", numbered(3, 3 * part))
    url = store.upload()
    assert read(f"{url}/{{0..1}}.csv.gz") == numbered(6).to_pydict()


@on("http")
def test_a_signature_is_shown_nowhere(store):
    save("data/a.jsonl", '{"a": 1}\n')
    save("data/b.jsonl", "{broken")
    url = store.upload()
    query = fs.read_files(f"{url}/a.jsonl?sig=dummySignature", filename=True)
    with pytest.raises(fs.CorruptError) as raised:
        read(f"{url}/b.jsonl?sig=dummySignature")
    assert "dummySignature" not in f"{query.explain()} {list(query.rows())} {everything_shown(raised.value)}"


def moved(work):
    before = fs.io_stats().bytes
    work()
    return fs.io_stats().bytes - before


def test_only_the_needed_columns_and_row_groups_cross_the_network(store, no_cache):
    table = pa.table({"id": range(400), "blob": [os.urandom(50_000) for _ in range(400)]})
    save("data/a.parquet", table, row_group_size=20)
    source = quoted(store.upload())
    assert moved(fs.sql(f"SELECT sum(id) FROM {source}").to_arrow) < 2 * MB
    assert MB // 2 < moved(fs.sql(f"SELECT blob FROM {source} WHERE id = 333").to_arrow) < 2 * MB
    assert 19 * MB < moved(fs.sql(f"SELECT blob FROM {source}").to_arrow) < 23 * MB


def command(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("kind", "named", "rows"), [("parquet", "parquet", 3), ("feather", "arrow", None), ("tsv", "csv", None)]
)
def test_info_names_the_format_and_the_columns(capsys, kind, named, rows):
    size = Path(save(f"data/a.{kind}", numbered(3))).stat().st_size
    columns = [{"name": "id", "type": "Int64"}, {"name": "text", "type": "Utf8"}]
    facts = {"path": "data", "format": named, "files": 1, "bytes": size, "rows": rows, "columns": columns}
    assert command(capsys, "info", "data") == facts
    assert main(["info", f"data/a.{kind}"]) == 0
    assert f"Format: {named}, 1 file" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["data", "data/*/*"])
@pytest.mark.parametrize("kind", ["parquet", "jsonl.gz"])
def test_import_keeps_partitions(capsys, kind, source):
    for part in range(2):
        save(f"data/part={part}/a.{kind}", numbered(1, part))
    assert command(capsys, "import", source, "out")["source"] == "files"
    assert command(capsys, "sql", "SELECT id, part FROM 'out'") == [{"id": 0, "part": 0}, {"id": 1, "part": 1}]


def test_import_takes_options(capsys):
    save("a.dat", "Sample_ID:txt\n7:café\n".encode("cp1252"))
    options = ["--format", "csv", "--separator", ":", "--encoding", "cp1252", "--rename", "txt=text"]
    command(capsys, "import", "a.dat", "out", *options)
    assert command(capsys, "sql", "SELECT sample_id_1 AS n, text FROM 'out'") == [{"n": 7, "text": "café"}]
