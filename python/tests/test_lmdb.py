import os
import pickle
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest

import ferrosql as fs
from support.pictures import encode, photo
from support.processes import needs_proc, run, run_watching_memory


def make(entries, path="db", database=None, **options):
    with lmdb.open(path, map_size=1 << 30, max_dbs=2, sync=False, **options) as environment:
        named = database and environment.open_db(database)
        with environment.begin(db=named, write=True) as transaction:
            transaction.cursor().putmulti(entries.items())
    return path


def read(*arguments, **options):
    return fs.read_lmdb(*arguments, **options).to_arrow().to_pydict()


def test_values_are_blobs_and_never_unpickled():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    entries = {b"a": b"", b"b": pickle.dumps(Trap()), "é".encode(): encode(photo(8, 8))}
    query = fs.read_lmdb(make(entries))
    fs.write(query, "data")
    expected = {"key": ["a", "b", "é"], "value": list(entries.values())}
    for source in (query, query, pickle.loads(pickle.dumps(query)), fs.sql("SELECT key, value FROM 'data'")):
        assert source.to_arrow().to_pydict() == expected and source.count() == 3
    assert not Path("sprung").exists()


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", ">f8", "?"])
def test_tensors_keep_their_type_and_shape(dtype):
    values = np.random.default_rng(0).integers(0, 3, (9000, 2, 3)).astype(dtype)
    make({row.to_bytes(8, "big"): value.tobytes() for row, value in enumerate(values)} | {b"__len__": b"9000"})
    query = fs.read_lmdb("db", key=">u8", dtype=dtype, shape=(2, 3), skip="__len__")
    batch = next(iter(fs.Loader(query, 9000, shuffle=True, output="numpy")))
    np.testing.assert_array_equal(
        batch["value"], values[batch["key"]].astype(values.dtype.newbyteorder("=")), strict=True
    )
    assert sorted(batch["key"]) == list(range(9000))


def test_choosing_entries():
    make({b"a": b"\1\0", b"label-1": b"\2\0\3\0", b"label-2": b"", b"z\xff": b"\4\0"}, "one.mdb", subdir=False)
    assert read("one.mdb", prefix="label-", dtype="<u2") == {"key": ["label-1", "label-2"], "value": [[2, 3], []]}
    assert read("one.mdb", prefix="z", key="bytes", dtype="<u2", shape=()) == {"key": [b"z\xff"], "value": [4]}
    assert read("one.mdb", prefix="zz") == {"key": [], "value": []}
    make({b"k": b"v"}, database=b"train")
    os.remove("db/lock.mdb")
    assert read("db/data.mdb", database="train") == {"key": ["k"], "value": [b"v"]}
    assert os.listdir("db") == ["data.mdb"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, fs.ArgumentError, 'no UTF-8; pass key="bytes"'),
        ({"key": ">u2"}, fs.ArgumentError, r"the key b'\\xff' is no number of 2 bytes"),
        ({"key": "bytes", "dtype": "u2", "shape": (2,)}, fs.ArgumentError, "has 3 bytes, and not 4"),
        ({"key": "bytes", "dtype": "u2"}, fs.ArgumentError, "not a multiple of 2"),
        ({"dtype": object}, fs.ArgumentError, "dtype must be a NumPy type of numbers"),
        ({"key": "words"}, fs.ArgumentError, "key must be"),
        ({"shape": (3,)}, fs.ArgumentError, "needs dtype"),
        ({"dtype": "u1", "shape": (1 << 20, 1 << 20)}, fs.UnsupportedError, "2 GiB"),
        ({"database": "none"}, fs.NotFoundError, "no database 'none'"),
    ],
)
def test_options_that_do_not_fit(options, error, message):
    with pytest.raises(error, match=message):
        read(make({b"\xff": b"abc"}), **options)


def test_bad_files(monkeypatch):
    query = fs.read_lmdb(make({b"%d" % row: bytes(5000) for row in range(50)}))
    whole = Path("db/data.mdb").read_bytes()
    for content in (b"", b"no LMDB" * 2000, whole[: len(whole) // 2]):
        Path("bad").write_bytes(content)
        with pytest.raises(fs.CorruptError, match="bad"):
            read("bad")
    with pytest.raises(fs.NotFoundError, match="none"):
        read("none")
    make({b"more": bytes(5000)})
    with pytest.raises(fs.CorruptError, match="it has changed"):
        query.to_arrow()
    monkeypatch.setitem(sys.modules, "lmdb", None)
    with pytest.raises(fs.UnsupportedError, match=r"pip install 'ferrosql\[lmdb\]'"):
        read("db")


def test_a_writer_during_a_scan_is_noticed():
    batches = fs.read_lmdb(make({b"%05d" % row: b"x" for row in range(20_000)})).to_batches()
    next(batches)
    run("import lmdb\nwith lmdb.open('db') as db, db.begin(write=True) as write: write.put(b'a', b'b')")
    with pytest.raises(fs.CorruptError, match=r"changed|written to"):
        list(batches)


def test_scans_side_by_side_and_after_a_fork():
    make({b"%05d" % row: b"x" for row in range(20_000)})
    script = """
        import os

        session = fs.Session()
        session.register("t", query := fs.read_lmdb("db"))
        unfinished = query.to_batches()
        next(unfinished)
        if not os.fork():
            print(query.count())
            os._exit(0)
        os.wait()
        print(session.sql("FROM t a JOIN t b USING (key)").count(), sum(map(len, unfinished)))
    """
    assert run(script, env={"PYTHONWARNINGS": "ignore"}).split() == ["20000", "20000", str(20_000 - 8192)]


@needs_proc
def test_it_streams():
    make(dict.fromkeys((b"%d" % row for row in range(400)), bytes(1 << 20)))
    output, peak = run_watching_memory("print(sum(batch.nbytes for batch in fs.read_lmdb('db').to_batches()) >> 20)")
    assert output == "400" and peak < 200 << 20
