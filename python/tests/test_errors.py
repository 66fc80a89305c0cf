"""Errors have a kind, which they keep on every way out."""

import pickle
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import SHARD, numbered, write
from support.queries import rows

BUILT_INS = {
    "NotFoundError": FileNotFoundError,
    "AccessError": PermissionError,
    "ExistsError": FileExistsError,
    "ArgumentError": ValueError,
    "QueryError": ValueError,
    "CorruptError": ValueError,
    "DecodeError": ValueError,
    "UnsupportedError": ValueError,
    "StorageError": OSError,
    "MemoryLimitError": MemoryError,
    "InternalError": Exception,
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_each_class_is_ours_and_built_in_and_can_cross_processes(name):
    error = pickle.loads(pickle.dumps(getattr(fs, name)("the message")))
    assert isinstance(error, fs.Error)
    assert isinstance(error, BUILT_INS[name])
    assert (type(error).__name__, str(error)) == (name, "the message")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("SELEKT 1", "SELEKT"),
        ("SELECT lable FROM 'data'", "lable"),
        ("SELECT no_such_function(label) FROM 'data'", "no_such_function"),
        ("SELECT CAST(basename AS INT) FROM 'data'", "s0"),
    ],
)
def test_a_bad_query_names_its_fault(text, named):
    write("data", numbered(1))
    with pytest.raises(fs.QueryError, match=named):
        rows(text)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rows("FROM data"), "^no table data is registered; .* FROM 'data'$"),
        (lambda: rows("FROM 'data' WHERE label = 'rose'"), "^Arrow error: Cast error: .*'rose'"),
        (lambda: rows("FROM 'clips/wavs'"), "need importing first"),
        (lambda: rows("FROM 'clips/metadata.csv'"), "line 2: .* format => 'text'"),
        (lambda: fs.write("data", "copy"), "write \"FROM 'data'\""),
        (lambda: fs.write("texts/*.jsonl.gz", "copy"), r"write \"FROM 'texts/\*.jsonl.gz'\""),
        (lambda: fs.Image(mean=(124, 116, 104), std=(58, 57, 57)), "divide it and std by 255"),
        (lambda: fs.read_folder("clips"), "no column file_name; .* set metadata to false"),
    ],
)
def test_a_natural_mistake_is_told_its_remedy(mistake, message):
    write("data", numbered(1))
    Path("clips/wavs").mkdir(parents=True)
    Path("clips/wavs/a.wav").touch()
    Path("clips/metadata.csv").write_text('a|Yes.\nb|"No," he said.\n')
    with pytest.raises(fs.Error, match=message):
        mistake()


@pytest.mark.parametrize(
    "text",
    ["", "-- nothing", "SELECT " + "(" * 5000 + "1" + ")" * 5000, "SELECT '\0"],
    ids=["empty", "comment", "deeply nested", "unterminated"],
)
def test_text_that_is_no_query(text):
    with pytest.raises((fs.QueryError, fs.ArgumentError)):
        rows(text)


@pytest.mark.parametrize(
    "consume",
    [
        lambda query: query.to_arrow(),
        lambda query: query.to_pandas(),
        lambda query: list(query.to_batches()),
        lambda query: list(query.rows()),
        lambda query: fs.write(query, "copy"),
    ],
    ids=["to_arrow", "to_pandas", "to_batches", "rows", "write"],
)
@pytest.mark.parametrize("text", ["SELECT image FROM 'data'", "SELECT image, count(*) AS n FROM 'data' GROUP BY image"])
def test_an_error_while_running_keeps_its_kind_and_place(consume, text):
    (write("data", numbered(1)) / SHARD).write_bytes(bytes(4096))
    with pytest.raises(fs.CorruptError, match=r"sample 0\b") as caught:
        consume(fs.sql(text))
    assert "shard-00000.tar" in str(caught.value)
    assert "data" in str(caught.value)
