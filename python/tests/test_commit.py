"""A write lands whole or not at all, and harms nothing else."""

import json
from contextlib import ExitStack
from pathlib import Path

import ferroload
import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import numbered, read_manifest, snapshot, write
from support.processes import expect_line, finish, run, start, wait_for
from support.queries import column, rows

TABLE = pa.table({"image": [b"a", b"b"]})

# Writes 1 MB per batch, and stops before the last one until it is given a line.
PAUSED_WRITER = """
    import pyarrow as pa

    batch = pa.record_batch({"image": [sys.argv[1].encode() * 10_000] * 100})

    def batches():
        yield from [batch] * int(sys.argv[2])
        print("paused")
        sys.stdin.readline()
        yield batch

    try:
        print("won", fs.write(pa.RecordBatchReader.from_batches(batch.schema, batches()), "data"))
    except fs.ExistsError:
        print("lost")
"""


def assert_no_dataset_and_a_rerun_works():
    with pytest.raises(fs.NotFoundError):
        rows("SELECT * FROM read_ferroload('data')")
    assert fs.write(TABLE, "data") == 1
    assert column("SELECT image FROM 'data'") == ferroload.Dataset.open("data").read_many([0, 1]) == [b"a", b"b"]


def test_a_commit_is_a_version_file_and_its_copy():
    Path("data").mkdir()
    assert fs.write(TABLE, "data") == 1
    assert json.loads(Path("data/versions/v1.json").read_text()) == read_manifest("data")
    assert rows("SELECT version, rows, created IS NOT NULL FROM ferroload_versions('data')") == [(1, 2, True)]


@pytest.mark.parametrize(
    "name", ["thesis.txt", "photos/cat.jpg", "shards/shard-00000.tar", "index/notes.parquet", "manifest.json"]
)
@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_a_folder_of_other_files_is_refused_and_untouched(name, mode):
    Path("data", name).parent.mkdir(parents=True)
    Path("data", name).write_bytes(b"precious")
    before = sorted(Path("data").rglob("*"))
    with pytest.raises(fs.ExistsError, match="data"):
        fs.write(TABLE, "data", mode=mode)
    assert sorted(Path("data").rglob("*")) == before
    assert snapshot("data") == {name: b"precious"}


def test_a_file_is_refused_and_untouched():
    Path("data").write_bytes(b"precious")
    with pytest.raises(fs.ExistsError):
        fs.write(TABLE, "data")
    assert Path("data").read_bytes() == b"precious"


@pytest.mark.parametrize(
    "create", [lambda: fs.write(TABLE, "data"), lambda: write("data", numbered(2))], ids=["ours", "ferroload's"]
)
@pytest.mark.parametrize("source", [TABLE, "SELECT * FROM 'data'"], ids=["table", "itself"])
def test_a_dataset_is_refused_and_untouched(create, source):
    create()
    before = snapshot("data")
    with pytest.raises(fs.ExistsError):
        fs.write(source, "data")
    assert snapshot("data") == before


def test_a_stream_that_fails():
    def batches():
        yield from TABLE.to_batches() * 50
        raise RuntimeError("the source broke")

    with pytest.raises((fs.Error, RuntimeError), match="the source broke"):
        fs.write(pa.RecordBatchReader.from_batches(TABLE.schema, batches()), "data")
    assert_no_dataset_and_a_rerun_works()


def test_a_query_that_fails_on_its_last_row():
    write("source", [{"image": b"x", "text": "1"}] * 9000 + [{"image": b"x", "text": "one"}])
    with pytest.raises(fs.QueryError, match="one"):
        fs.write("SELECT image, CAST(text AS INT) AS number FROM 'source'", "data")
    assert_no_dataset_and_a_rerun_works()


def test_a_disk_that_takes_no_more():
    script = """
        import resource
        import pyarrow as pa

        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            fs.write(pa.table({"image": [bytes(10_000)] * 100}), "data")
        except fs.StorageError:
            print("full")
    """
    assert run(script) == "full"
    assert_no_dataset_and_a_rerun_works()


@pytest.mark.parametrize("batches", [0, 1, 100])
def test_a_killed_writer(batches):
    with start(PAUSED_WRITER, "k", batches) as process:
        expect_line(process, "paused")
        wait_for(lambda: batches < 100 or any(path.is_file() for path in Path("data").rglob("*")))
        process.kill()
        process.wait()
    assert_no_dataset_and_a_rerun_works()


def test_a_writer_killed_just_before_its_commit():
    fs.write(pa.table({"image": [b"uncommitted"]}), "data")
    for name in ("manifest.json", "versions/v1.json"):
        Path("data", name).unlink()
    assert_no_dataset_and_a_rerun_works()


def test_a_writer_killed_just_after_its_commit():
    fs.write(TABLE, "data", commit_id="job-1")
    Path("data/manifest.json").unlink()
    assert column("SELECT image FROM 'data'") == [b"a", b"b"]
    with pytest.raises(fs.ExistsError):
        fs.write(TABLE, "data")
    assert fs.write(TABLE, "data", commit_id="job-1") == 1
    assert ferroload.Dataset.open("data").read_many([0, 1]) == [b"a", b"b"]


def test_exactly_one_of_several_creators_wins():
    with ExitStack() as stack:
        writers = {}
        # Each starts while the earlier ones are half done, and must not clear their files away as leftovers.
        for name in "abcd":
            writers[name] = stack.enter_context(start(PAUSED_WRITER, name, 20))
            if expect_line(writers[name], "paused", "lost") == "lost":
                del writers[name]
        for process in writers.values():
            process.stdin.write("\n")
            process.stdin.flush()
        outcomes = {name: finish(process) for name, process in writers.items()}
    assert sorted(outcomes.values()) == ["lost"] * (len(outcomes) - 1) + ["won 1"]
    winner = max(outcomes, key=outcomes.get).encode() * 10_000
    assert rows("SELECT image, count(*) FROM 'data' GROUP BY image") == [(winner, 2100)]
    assert ferroload.Dataset.open("data").read(2099) == winner


def test_repeating_a_commit_id_changes_nothing():
    assert fs.write(TABLE, "data", commit_id="job-1") == 1
    before = snapshot("data")
    assert fs.write(pa.table({"image": [b"other"]}), "data", commit_id="job-1") == 1
    with pytest.raises(fs.ExistsError):
        fs.write(TABLE, "data", commit_id="job-2")
    assert snapshot("data") == before


def test_a_commit_id_is_remembered_after_ferroload_adds_a_layer():
    fs.write(TABLE, "data", commit_id="job-1")
    ferroload.Dataset.open("data").map(len, "image", {"size": "scalar"})
    before = snapshot("data")
    assert fs.write(TABLE, "data", commit_id="job-1") == 1
    assert snapshot("data") == before
