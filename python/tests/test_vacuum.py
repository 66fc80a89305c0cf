"""`fs.vacuum` deletes old files that no version names, and nothing that is live."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, snapshot
from support.pausing import LARGE_ROWS, large_writer, paused_write, resume
from support.processes import finish
from support.queries import rows
from support.writing import (
    age,
    assert_holds,
    begin,
    begin_with_notes,
    copies,
    either_origin,
    files,
    history,
    notes,
    raises,
    read,
    refused,
    samples,
    select,
    table,
    unchanged,
)

NOW = timedelta(0)


def leave_garbage():
    """Adds the files of an append that never committed, and returns their sizes."""
    shutil.copytree("data", "twin")
    fs.write(table(samples(50, 52)), "twin", mode="append")
    new = files("twin").keys() - files().keys()
    for name in new:
        if name.endswith((".tar", ".parquet")):
            shutil.copy(Path("twin", name), Path("data", name))
    shutil.rmtree("twin")
    return {name: size for name, size in files().items() if name in new}


def overwrite(start):
    fs.write(table(samples(start, start + 2)), "data", mode="overwrite")


def test_it_only_shows_unless_told_to_delete():
    old = begin_with_notes()
    live = files()
    garbage = leave_garbage()
    age()
    with unchanged():
        shown = fs.vacuum("data")
    done = fs.vacuum("data", delete=True)
    assert isinstance(shown, fs.Vacuum)
    assert len(garbage) >= 2
    for result in (shown, done):
        assert (sorted(result.files), result.bytes, result.versions) == (sorted(garbage), sum(garbage.values()), [])
    assert (shown.deleted, done.deleted) == (False, True)
    assert files() == live
    assert fs.vacuum("data").files == []
    assert_holds(old)


def test_files_must_be_a_week_old():
    begin()
    garbage = leave_garbage()
    age(days=6.9)
    with unchanged():
        assert fs.vacuum("data", delete=True).files == []
    assert sorted(fs.vacuum("data", older_than=timedelta(days=6)).files) == sorted(garbage)
    age(days=7.1)
    assert sorted(fs.vacuum("data").files) == sorted(garbage)


@either_origin
def test_every_version_keeps_its_files_however_old(origin):
    begin_with_notes(origin)
    fs.write(notes([1]), "data", layer="notes", mode="append")
    fs.delete("data", "sample_id = 0")
    overwrite(10)
    versions = {version: read(version=version) for version in history()}
    age(days=1000)
    assert fs.vacuum("data", delete=True, older_than=NOW).versions == []
    assert {version: read(version=version) for version in history()} == versions


def test_ferroloads_own_files_are_live():
    begin_with_notes("ferroload")
    add_layer("data", "notes", [(1, {"mask": b"in a second shard"})], ["mask"])
    age()
    with unchanged():
        assert fs.vacuum("data", delete=True).files == []


def test_a_users_files_are_never_touched():
    begin()
    overwrite(10)
    names = ["README.md", "backup.tar", "raw/a.tar", "export/x.parquet", "shards/README.txt", "index/notes.txt"]
    for name in [*(f"data/{name}" for name in names), "elsewhere/old.tar"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(b"precious")
    Path("data/shards/mounted").symlink_to(Path("elsewhere").resolve())
    for folder in ("data", "elsewhere"):
        age(folder)
    fs.vacuum("data", delete=True, keep_versions=1)
    assert {name: snapshot("data").get(name) for name in names} == dict.fromkeys(names, b"precious")
    assert snapshot("elsewhere") == {"old.tar": b"precious"}


def test_a_folder_that_is_no_dataset_is_refused():
    Path("data/shards").mkdir(parents=True)
    Path("data/shards/shard-00000.tar").write_bytes(b"precious")
    age()
    with refused(fs.NotFoundError, "data"):
        fs.vacuum("data", delete=True)


def test_an_unreadable_version_stops_it():
    begin()
    overwrite(10)
    Path("data/versions/v1.json").write_text("{")
    age()
    with refused(fs.CorruptError, "v1.json"):
        fs.vacuum("data", delete=True)


@either_origin
def test_expiry_spares_the_newest_versions_and_the_tagged(origin):
    begin_with_notes(origin)
    for start in (10, 20, 30, 40):
        overwrite(start)
    fs.tag("data", "paper", version=3)
    age()
    with unchanged():
        shown = fs.vacuum("data", keep_versions=2)
    done = fs.vacuum("data", delete=True, keep_versions=2)
    assert shown.versions == done.versions == [1, 2, 4]
    assert (sorted(shown.files), shown.bytes) == (sorted(done.files), done.bytes)
    assert history() == [3, 5, 6]
    assert [copies(blob(i)) for i in (4, 10, 20, 30, 40)] == [0, 1, 0, 1, 1]
    assert (read(version="paper"), read(version=5)) == (samples(10, 12), samples(30, 32))
    for call in (lambda: select(version=4), lambda: fs.restore("data", 4), lambda: fs.tag("data", "x", version=4)):
        with raises(fs.NotFoundError, 4):
            call()
    assert fs.write(table(samples(42, 43)), "data", mode="append") == 7
    assert_holds(samples(40, 43))


def test_a_version_stays_while_a_reader_may_have_it_however_old_its_files():
    begin()
    age()
    planned = fs.sql("SELECT image FROM 'data' WHERE sample_id = 4")
    overwrite(10)
    result = fs.vacuum("data", delete=True, keep_versions=1)
    assert (result.versions, history()) == ([], [1, 2])
    assert list(planned.rows()) == [{"image": blob(4)}]
    age()
    assert fs.vacuum("data", delete=True, keep_versions=1).versions == [1]
    assert copies(blob(4)) == 0


@either_origin
def test_files_that_the_head_shares_with_expired_versions_stay(origin):
    old = begin_with_notes(origin)
    fs.write(table(samples(6, 8)), "data", mode="append")
    fs.delete("data", "sample_id = 0")
    overwrite(10)
    fs.restore("data", 4)
    age()
    assert fs.vacuum("data", delete=True, keep_versions=1).versions == [1, 2, 3, 4, 5]
    assert_holds(old[1:] + samples(6, 8))


def test_a_writer_whose_start_has_expired_does_not_commit_into_the_gap():
    old = begin()
    with paused_write(table(samples(20, 21)), mode="append") as end:
        for start in (6, 7, 8):
            fs.write(table(samples(start, start + 1)), "data", mode="append")
        fs.vacuum("data", delete=True, keep_versions=1, older_than=NOW)
        try:
            assert end() == 5
            assert_holds(old + samples(6, 9) + samples(20, 21))
        except fs.ConflictError:
            assert_holds(old + samples(6, 9))


@pytest.mark.parametrize(
    "options", [{"keep_versions": 0}, {"older_than": timedelta(days=-1)}, {"delete": "no"}], ids=str
)
def test_bad_options_delete_nothing(options):
    begin()
    leave_garbage()
    age()
    with refused(fs.ArgumentError, *options):
        fs.vacuum("data", **{"delete": True} | options)


def test_a_running_write_is_spared_whatever_its_age():
    begin()
    with large_writer("append") as process:
        age()
        assert fs.vacuum("data", delete=True, older_than=NOW).files == []
        resume(process)
        assert finish(process) == "2"
    assert rows("SELECT count(*), count(DISTINCT image) FROM 'data' WHERE sample_id >= 6") == [(LARGE_ROWS, 1)]
    assert fs.verify("data") == []


def test_a_write_in_the_same_process_counts_as_running():
    old = begin()
    garbage = leave_garbage()
    age()
    with paused_write(table(samples(6, 7)), mode="append") as end:
        assert fs.vacuum("data", delete=True).files == []
        end()
    assert sorted(fs.vacuum("data", delete=True).files) == sorted(garbage)
    assert_holds(old + samples(6, 7))


def test_what_a_killed_write_left_is_deleted():
    begin()
    live = files()
    with large_writer("append") as process:
        process.kill()
        process.wait()
    age()
    assert fs.vacuum("data", delete=True).bytes > 0
    assert files() == live
