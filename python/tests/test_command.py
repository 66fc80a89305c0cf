"""The `ferrosql` command."""

import base64
import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import ferroload
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from ferrosql.cli import main
from support.processes import PATIENCE_SECONDS
from support.queries import column, measure
from support.sources import content, make, make_tar, put

COMMAND = [sys.executable, "-m", "ferrosql"]
HOSTILE = "a\x1b[2J\x07\r\x9b\u202e\x7fb"


@pytest.fixture
def run(capsys):
    """Gives the standard output, or the standard error if the status is not 0."""

    def run(*words, status=0):
        assert main([str(word) for word in words]) == status, capsys.readouterr()
        output, errors = capsys.readouterr()
        return errors or output if status else output

    return run


@pytest.fixture
def facts(run):
    return lambda *words, **options: json.loads(run(*words, "--json", **options))


@pytest.fixture
def data():
    make("cat/1.jpg", "cat/2.jpg", "dog/3.jpg")
    fs.write(fs.read_folder("photos"), "data")


def test_a_table(run):
    query = "SELECT * FROM (VALUES (1, '猫', X'00ff', [1.5, NULL]), (100, NULL, NULL, [])) AS t(n, name, blob, list)"
    assert run("sql", query).splitlines() == [
        "  n  name  blob   list",
        "---  ----  -----  -----------",
        "  1  猫    <2 B>  [1.5, NULL]",
        "100  NULL  NULL   []",
        "(2 rows)",
    ]


def test_long_values_are_shortened(run):
    assert run("sql", "SELECT repeat('x', 999) AS x").splitlines()[2] == "x" * 59 + "…"
    assert "x" * 999 in run("sql", "SELECT repeat('x', 999) AS x", "--full")


@pytest.mark.parametrize(("options", "shown"), [([], 40), (["--limit", 3], 3), (["--limit", 0], 500)])
@pytest.mark.parametrize("clause", ["", "ORDER BY n DESC"])
def test_only_the_blobs_shown_are_read(run, options, shown, clause):
    fs.write(pa.table({"image": [b"secret"] * 500, "n": range(500)}), "data")
    with measure() as io:
        lines = run("sql", f"SELECT n, image FROM 'data' {clause}", *options).splitlines()
    assert (len(lines), io.blobs, "the limit" in lines[-1]) == (shown + 3, shown, shown < 500)
    assert lines[2].split() == ["499" if clause else "0", "<6", "B>"]


def test_rows_as_json(facts, data):
    extras = "'NaN'::DOUBLE AS nan, DATE '2024-01-31' AS day, TIMESTAMP '2024-01-31 10:00:00.000000001' AS at"
    first, *others = facts("sql", f"SELECT image, {extras} FROM 'data'")
    assert base64.b64decode(first.pop("image")) == content("cat/1.jpg")
    assert (first, len(others)) == ({"nan": "NaN", "day": "2024-01-31", "at": "2024-01-31T10:00:00.000000001"}, 2)
    assert facts("sql", "SELECT 1 WHERE false") == []
    both = facts("sql", "SELECT a.label, b.label FROM 'data' a, 'data' b WHERE a.label < b.label", "--limit", 1)
    assert both == [{"label": 0, "label_1": 1}]


def test_times_keep_their_zone_and_one_beyond_the_calendar_spoils_no_other(facts):
    pq.write_table(pa.table({"at": pa.array([0, None, 2**63 - 1], pa.timestamp("us", "Asia/Tokyo"))}), "a.parquet")
    first, second, third = (row["at"] for row in facts("sql", "FROM 'a.parquet'"))
    assert (first, second) == ("1970-01-01T09:00:00+09:00", None)
    assert str(2**63 - 1) in third


def test_other_statements(run, data):
    assert re.search(r"^\s*BlobFetchExec", run("sql", "EXPLAIN SELECT image FROM 'data'"), re.MULTILINE)
    assert "label_name" in run("sql", "DESCRIBE 'data'")
    assert run("sql", "CREATE VIEW of_the_command AS SELECT 1") == ""
    run("sql", "COPY (FROM 'data') TO 'out.parquet'", "--limit", 1)
    assert pq.read_metadata("out.parquet").num_rows == 3


@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(capsys, as_json):
    fs.write(pa.table({HOSTILE: [HOSTILE], "nested": [{HOSTILE: [HOSTILE]}], f"{HOSTILE}2": [b"x"]}), "data")
    make("a.jpg", f"{HOSTILE}.jpg")
    put("metadata.csv", "file_name\na.jpg")
    for words in (
        ["sql", "FROM 'data'"],
        ["sql", "EXPLAIN FROM 'data'"],
        ["sql", "SELECT missing FROM 'data'"],
        ["info", "data"],
        ["import", "photos", "more"],
    ):
        main([*words, *as_json])
        shown = "".join(capsys.readouterr())
        assert "[2J" in shown and shown.replace("\n", "").isprintable(), words


def test_import_recognises_its_source(facts, data):
    make_tar("shards/0.tar", ["a.jpg"])
    make_tar("shards/1.tgz", ["b.jpg"], compressed=True)
    make_tar("bare", ["c.jpg"])
    pq.write_table(pa.table({"url": ["statistics"]}), "shards/0.parquet")
    pq.write_table(pa.table({"image": [{"bytes": b"x", "path": "a.jpg"}]}), put("data/train.parquet", "", root="hub"))
    expected = {
        "photos": ("folder", 3),
        "data": ("ferroload", 3),
        "shards": ("webdataset", 2),
        "shards/{0..0}.tar": ("webdataset", 1),
        "shards/1.tgz bare": ("webdataset", 2),
        "bare": ("webdataset", 1),
        "hub": ("huggingface", 1),
        "hub/*/*.parquet": ("huggingface", 1),
        "hub/*": ("huggingface", 1),
    }
    for number, (sources, (kind, count)) in enumerate(expected.items()):
        told = facts("import", *sources.split(), f"out{number}")
        assert (told["source"], told["rows"], len(ferroload.Dataset.open(f"out{number}"))) == (kind, count, count)


def test_a_folder_of_two_sources_needs_a_choice(run, facts):
    make("a.jpg")
    make_tar("photos/b.tar", ["b.jpg", "c.jpg"])
    assert "--from folder or --from webdataset" in run("import", "photos", "data", status=1)
    assert facts("import", "photos", "data", "--from", "webdataset")["rows"] == 2


def test_import_modes_and_links(run, facts, data):
    assert "data" in run("import", "photos", "data", status=1)
    assert facts("import", "photos", "data", "--mode", "append")["rows"] == 6
    assert facts("import", "photos", "data", "--mode", "overwrite")["rows"] == 3
    make_tar("a.tar", ["a.jpg"])
    for source, first in (("a.tar", "a.jpg"), ("data", "cat/1.jpg")):
        run("import", source, f"{source}-linked", "--link")
        assert not list(Path(f"{source}-linked").rglob("*.tar"))
        assert column(f"SELECT image FROM '{source}-linked'")[0] == content(first)


def test_a_link_that_readers_would_refuse_is_told_of(capsys):
    make_tar("a.tar", ["a.jpg"])
    assert main(["import", "a.tar", "far/away/data", "--link"]) == 0
    assert re.match(r"ferrosql: warning: .*FERROSQL_ALLOW_ROOTS", capsys.readouterr().err)


def test_import_options_and_warnings(capsys):
    make("a.jpg")
    put("metadata.csv", "file_name\na.jpg\ngone.jpg")
    assert main(["import", "photos", "data"]) == 1
    assert main(["import", "photos", "data", "--on-missing", "skip"]) == 0
    error, warning = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"ferrosql: error: .*metadata\.csv: .*'gone\.jpg' on line 3.*", error)
    assert re.fullmatch(r"ferrosql: warning: .*left out: 'gone\.jpg' on line 3", warning)
    assert main(["import", "data", "copy", "--no-metadata"]) == 1


def test_info(run, facts, data):
    fs.tag("data", "first")
    fs.delete("data", "label = 0")
    with measure() as io:
        now, before = facts("info", "data"), facts("info", "data", "--version", "first")
    assert (now["version"], now["rows"], before["rows"], before["tags"], io.blobs) == (2, 1, 3, ["first"], 0)
    assert {"name": "image", "type": "blob", "blobs": 1, "bytes": len(content("dog/3.jpg"))} in now["columns"]
    assert re.search(r"^image +blob +1 blob, \d+ B$", run("info", "data"), re.MULTILINE)


def test_verify(run, facts, data):
    assert run("verify", "data") == "data: no problems\n"
    (shard,) = Path("data").rglob("*.tar")
    shard.write_bytes(shard.read_bytes().replace(content("dog/3.jpg"), content("dog/4.jpg")))
    assert shard.name in run("verify", "data", status=1)
    assert not facts("verify", "data", status=1)["ok"]
    assert facts("verify", "data", "--no-checksums")["problems"] == []


def test_versions(run, facts, data):
    assert facts("tag", "data", "first") == {"tag": "first", "version": 1}
    fs.delete("data", "label = 0")
    assert "first" in run("tag", "data", "first", status=1)
    assert run("diff", "data", "first").splitlines() == ["From version 1 to 2", "Rows removed: 2"]
    assert facts("restore", "data", "first")["version"] == 3
    assert facts("diff", "data", 2, 3)["rows_added"] == 2
    assert [(entry["version"], entry["rows"]) for entry in facts("log", "data")] == [(3, 3), (2, 1), (1, 3)]
    assert run("log", "data").splitlines()[-1].split()[-2:] == ["3", "first"]
    run("tag", "data", "first", "--version", 2, "--replace")
    assert facts("tag", "data") == {"first": 2}
    run("tag", "data", "first", "--delete")
    assert facts("tag", "data") == {}


def test_vacuum_deletes_only_when_told(run, facts, data):
    (old,) = Path("data").rglob("*.tar")
    run("import", "photos", "data", "--mode", "overwrite")
    assert run("vacuum", "data") == "There is nothing to delete.\n"
    options = ["--keep-versions", 1, "--older-than", 0]
    assert "Would delete" in run("vacuum", "data", *options) and old.exists()
    assert str(old.relative_to("data")) in facts("vacuum", "data", *options, "--delete")["files"]
    assert (old.exists(), fs.verify("data")) == (False, [])


@pytest.mark.parametrize(
    "words", ["info", "verify", "log", "tag", "tag . x", "diff . 1", "restore . 1", "vacuum", "import . out"]
)
def test_an_error_is_one_message(run, facts, words):
    name, *rest = words.split()
    words = [name, "nowhere", *rest[1:]]
    assert re.fullmatch(r"ferrosql: error: .*nowhere.*\n", run(*words, status=1))
    assert facts(*words, status=1)["kind"] == "NotFoundError"


def test_a_closed_pipe_is_quiet():
    words = [*COMMAND, "sql", "--json", "SELECT * FROM range(1000000000)"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_terminal_shows_that_work_goes_on_and_ctrl_c_is_quiet():
    ours, theirs = pty.openpty()
    words = [*COMMAND, "sql", "SELECT sum(value % 7) FROM range(1000000000000)"]
    with subprocess.Popen(words, stdout=theirs, stderr=theirs) as process:
        try:
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0]
            shown = os.read(ours, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
    os.write(theirs, b".")
    while not shown.endswith(b"."):
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert re.fullmatch(rb"(\s*Running: \d\d:\d\d)+\s*\.", shown), shown


def test_it_reads_standard_input_and_imports_no_framework():
    words = [sys.executable, "-X", "importtime", "-m", "ferrosql", "sql", "-"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    query = "SELECT chr(233) AS e, now() AS t"
    done = subprocess.run(words, input=query, capture_output=True, text=True, env=environment, check=True)
    assert "\\xe9" in done.stdout
    assert not re.search(r"\| +(torch|pandas|duckdb|datafusion)$", done.stderr, re.MULTILINE)


def test_the_manual_s_session(run):
    make("cat/1.jpg", "dog/2.jpg")
    manual = (Path(__file__).parents[2] / "docs/command.md").read_text()
    for line in re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1].splitlines():
        assert run(*shlex.split(line)[1:]), line
