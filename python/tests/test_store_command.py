"""Conformance: the `ferrosql` command on every store."""

import json
import subprocess
import sys
from pathlib import Path

from support.pictures import encode, photo
from support.processes import PATIENCE_SECONDS
from support.queries import quoted
from support.remote import images
from support.stores import ALL, WRITABLE, on
from support.writing import assert_holds, begin_with_notes, history, read, samples


def command(*arguments):
    arguments = [sys.executable, "-m", "ferrosql", "--json", *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def answer(capsys, *arguments):
    """Runs a command in this process, which is quicker."""
    from ferrosql.cli import main

    assert main(["--json", *map(str, arguments)]) == 0, capsys.readouterr().err
    return capsys.readouterr().out


@on(*ALL)
def test_reading_commands_answer_as_on_disk(store, capsys):
    expected = begin_with_notes()
    url = store.upload()
    for arguments in (["log"], ["diff", 1, 2]):
        ours, local = (answer(capsys, arguments[0], root, *arguments[1:]) for root in (url, "data"))
        assert ours == local
    ours, local = (answer(capsys, "sql", f"SELECT basename, note FROM {quoted(root)}") for root in (url, "data"))
    assert ours == local
    assert json.loads(answer(capsys, "info", url))["rows"] == 6
    answer(capsys, "verify", url)
    assert json.loads(answer(capsys, "sync", url, "copy"))["version"] == 2
    assert_holds(expected, "copy")


@on(*WRITABLE)
def test_writing_commands(store, capsys):
    picture = encode(photo(16, 16))
    Path("photos").mkdir()
    Path("photos/one.jpg").write_bytes(picture)
    answer(capsys, "import", "photos", store.url("photos"))
    assert images(store.url("photos")) == [picture]

    begin_with_notes()
    url = store.url()
    answer(capsys, "sync", "data", url)
    answer(capsys, "tag", url, "noted")
    answer(capsys, "restore", url, 1)
    answer(capsys, "vacuum", url, "--delete", "--keep-versions", 1, "--older-than", "0s")
    assert (history(root=url), history("tags", url), read(url)) == ([2, 3], [["noted"], []], samples(0, 6))


@on(*ALL)
def test_an_error_is_one_message_and_a_status(store):
    result = command("sync", store.url("absent"), "copy")
    error = json.loads(result.stderr)
    assert (result.returncode, error["kind"]) == (1, "NotFoundError")
    assert store.url("absent") in error["error"]
    assert not Path("copy").exists()
