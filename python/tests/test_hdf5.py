import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest

import ferrosql as fs
from support.corpora import counting, settle
from support.pictures import encode, photo
from support.processes import needs_proc, run, run_watching_memory


def make(path="x.h5", **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name.replace("__", "/"), **values if isinstance(values, dict) else {"data": values})
    return path


def ragged(rows, item):
    values = np.empty(len(rows), h5py.vlen_dtype(item))
    for at, row in enumerate(rows):
        values[at] = np.array(row, item)
    return values


def read(*arguments, **options):
    return fs.read_hdf5(*arguments, **options).to_arrow().to_pydict()


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "<u4", ">u8", "f2", ">f2", "f4", ">f8"])
def test_tensors_keep_their_type_and_shape(dtype):
    values = np.random.default_rng(0).integers(0, 3, (50, 2, 3, 4)).astype(dtype)
    query = fs.read_hdf5(
        make(id=np.arange(50), x={"data": values, "chunks": (7, 1, 3, 2), "compression": "gzip"}, y=values[:, 0, 0, 0])
    )
    fs.write(query, "data")
    native = values.astype(values.dtype.newbyteorder("="))
    for source in (query, pickle.loads(pickle.dumps(query)), "FROM 'data'"):
        (batch,) = fs.Loader(source, 50, shuffle=True, output="numpy")
        np.testing.assert_array_equal(batch["x"], native[batch["id"]], strict=True)
        np.testing.assert_array_equal(batch["y"], native[batch["id"], 0, 0, 0], strict=True)


def test_strings_compounds_and_ragged_rows():
    point = np.dtype([("n", ">i2"), ("at", "f4", (2,)), ("tag", "S3"), ("note", h5py.string_dtype())])
    make(
        text=np.array(["é", ""], h5py.string_dtype()),
        fixed=np.array([b"ab", b"c"]),
        pairs=np.array([["a", "b"], ["c", "d"]], h5py.string_dtype()),
        point=np.array([(1, [2, 3], b"x", "long"), (4, [5, 6], b"yz", "")], point),
        tokens=ragged([[1, 2, 3], []], np.int32),
        wave=np.array([1 + 2j, 3j], np.complex64),
        kind={"data": [2, 1], "dtype": h5py.enum_dtype({"cat": 1, "dog": 2}, "u1")},
        raw=np.array([b"\xff\0", b"\0\0"], "V2"),
        scalar=3.5,
    )
    expected = {
        "fixed": ["ab", "c"],
        "kind": [2, 1],
        "pairs": [["a", "b"], ["c", "d"]],
        "point": [{"n": 1, "at": [2, 3], "tag": "x", "note": "long"}, {"n": 4, "at": [5, 6], "tag": "yz", "note": ""}],
        "raw": [b"\xff\0", b"\0\0"],
        "text": ["é", ""],
        "tokens": [[1, 2, 3], []],
        "wave": [[1, 2], [0, 3]],
    }
    assert read("x.h5") == expected
    assert fs.read_hdf5("x.h5").schema.field("tokens").type == pa.list_(pa.int32())
    fs.write(fs.read_hdf5("x.h5"), "data")
    assert fs.sql(f"SELECT {', '.join(expected)} FROM 'data'").to_arrow().to_pydict() == expected


def test_ragged_rows_in_another_byte_order():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (1,), h5py.vlen_dtype(np.dtype(">i2")))[0] = [1, 2, 300]
    assert read("x.h5") == {"x": [[1, 2, 300]]}


def test_groups_and_names():
    make(train__x=[1, 2], train__meta__y=[3, 4], test__x=[5])
    with pytest.raises(fs.ArgumentError, match=r"x.h5: .*'test/x' has 1, 'train/x' has 2; choose with group"):
        fs.read_hdf5("x.h5")
    assert read("x.h5", group="train") == {"x": [1, 2], "meta_y": [3, 4]}
    assert read("x.h5", columns="/test/x") == {"test_x": [5]}
    assert read("x.h5", columns={'a"b': "train/meta/y", "select": "train/x"}) == {'a"b': [3, 4], "select": [1, 2]}


def test_several_files_in_a_query():
    for number in range(3):
        make(f"{number}.h5", x=np.arange(9000) + 9000 * number, y=np.ones((9000, 2)))
    session = fs.Session()
    session.register("t", fs.read_hdf5("*.h5"))
    for _ in range(2):
        assert session.sql("FROM t").count() == 27_000
        assert session.sql("SELECT sum(y[2]) AS s FROM t WHERE x % 3 = 0").to_arrow()["s"].to_pylist() == [9000]
        assert session.sql("SELECT x FROM t").to_arrow()["x"].to_pylist() == list(range(27_000))
    make("3.h5", x=[0.5], y=[[1.0, 2.0]])
    with pytest.raises(fs.ArgumentError, match=r"3.h5: column 'x' is double here and int64 in"):
        fs.read_hdf5("*.h5")


def test_blobs_are_decoded_and_become_modalities():
    pixels = np.stack([np.asarray(photo(12, 8, seed)) for seed in range(3)])
    files = [np.frombuffer(encode(photo(12, 8, seed), "PNG"), np.uint8) for seed in range(3)]
    query = fs.read_hdf5(
        make(file=ragged(files, np.uint8), image=pixels, depth=pixels.astype(">f4")), blobs=["file", "image", "depth"]
    )
    fs.write(query, "data")
    decode = {"file": fs.Image(layout="hwc"), "image": fs.Image(layout="hwc"), "depth": fs.Array()}
    for source in (query, "SELECT file, image, depth FROM 'data' WHERE image_len > 0"):
        (batch,) = fs.Loader(source, 3, decode=decode, output="numpy")
        assert all((batch[name] == pixels).all() for name in decode)


def test_pickles_stay_bytes():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    trap = pickle.dumps(Trap())
    make(a=ragged([list(trap)], np.uint8), b=np.array([trap], f"V{len(trap)}"))
    assert read("x.h5", blobs="a") == {"a": [trap], "b": [trap]}
    assert not Path("sprung").exists()


@pytest.mark.parametrize("way", ["external", "soft", "through", "virtual", "raw"])
def test_a_file_leads_to_no_other(way):
    make("private.h5", inner__x=[7, 8])
    Path("private.bin").write_bytes(b"ab")
    with h5py.File("x.h5", "w") as file:
        file["own"], file["hidden/door"] = [1, 2], h5py.ExternalLink("private.h5", "/inner")
        group = file.create_group("g")
        if way == "external":
            group["x"] = h5py.ExternalLink("private.h5", "/inner/x")
        elif way == "soft":
            group["x"] = h5py.SoftLink("/hidden/door/x")
        elif way == "through":
            group["x"] = h5py.SoftLink("/hidden/door/./x/")
        elif way == "virtual":
            layout = h5py.VirtualLayout((2,), "i8")
            layout[:] = h5py.VirtualSource("private.h5", "inner/x", (2,))
            group.create_virtual_dataset("x", layout)
        else:
            group.create_dataset("x", (2,), "u1", external=[("private.bin", 0, 2)])
    for options in ({}, {"group": "g"}, {"columns": ["g/x"]}, {"group": "hidden/door"}, {"columns": "hidden/door/x"}):
        with pytest.raises(fs.AccessError, match=r"other file"):
            fs.read_hdf5("x.h5", **options)
    assert read("x.h5", columns=["own"]) == {"own": [1, 2]}


def test_links_inside_a_file():
    with h5py.File("x.h5", "w") as file:
        file["g/x"] = [1]
        file["g/alias"], file["g/loop"], file["g/lost"] = h5py.SoftLink("x"), file["g"], h5py.SoftLink("/none")
        file["round"] = h5py.SoftLink("/round")
    assert read("x.h5", group="g") == {"alias": [1], "x": [1]}
    with pytest.raises(fs.CorruptError, match="more than 16 links"):
        fs.read_hdf5("x.h5")


@pytest.mark.parametrize(
    ("datasets", "options", "error", "message"),
    [
        ({"x": 1}, {}, fs.ArgumentError, "no dataset with rows"),
        ({"x": [1]}, {"columns": ["y"]}, fs.NotFoundError, "it has no 'y'"),
        ({"x": [1]}, {"group": "x"}, fs.ArgumentError, "'x' is no group"),
        ({"x": [1]}, {"blobs": "y"}, fs.ArgumentError, "blobs names 'y'"),
        ({"x": [1]}, {"columns": [1]}, fs.ArgumentError, "columns must be a str"),
        ({"a__b": [1], "a_b": [1]}, {}, fs.ArgumentError, "would both be 'a_b'"),
        ({"x": np.array([b"\xff"])}, {}, fs.ArgumentError, "dataset 'x': .* no UTF-8; name it in blobs"),
        ({"x": {"shape": (1,), "dtype": h5py.ref_dtype}}, {}, fs.UnsupportedError, "references"),
        ({"x": np.zeros((2, 0))}, {}, fs.UnsupportedError, "no values"),
        ({"x": {"shape": (1, 1 << 20, 1 << 20), "dtype": "u1", "chunks": True}}, {}, fs.UnsupportedError, "2 GiB"),
    ],
)
def test_what_cannot_be_read(datasets, options, error, message):
    with pytest.raises(error, match=message):
        read(make(**datasets), **options)


def test_bad_files(monkeypatch):
    query = fs.read_hdf5(make(x={"data": np.arange(9000), "compression": "gzip"}))
    whole = Path("x.h5").read_bytes()
    for content in (b"", b"no HDF5" * 99, whole[:3000], whole[:-900] + bytes(900)):
        Path("bad.h5").write_bytes(content)
        with pytest.raises(fs.CorruptError, match=r"bad\.h5"):
            read("bad.h5")
    for path, error in [
        ("none.h5", fs.NotFoundError),
        ("*.none", fs.NotFoundError),
        (".", fs.ArgumentError),
        ("s3://b/x.h5", fs.UnsupportedError),
    ]:
        with pytest.raises(error):
            fs.read_hdf5(path)
    assert read(make("empty.h5", x=np.zeros((0, 3)))) == {"x": []}
    make(x=[1.5])
    with pytest.raises(fs.CorruptError, match="it has changed"):
        query.to_arrow()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(fs.UnsupportedError, match=r"pip install 'ferrosql\[hdf5\]'"):
        fs.read_hdf5("x.h5")


@needs_proc
def test_only_what_is_asked_for_is_read_and_once():
    values = np.random.default_rng(0).integers(0, 256, (3000, 64, 64), np.uint8)
    make(id=np.arange(3000), x={"data": values, "chunks": (3000, 8, 8), "compression": "lzf"})
    session = fs.Session()
    session.register("t", fs.read_hdf5("x.h5"))
    with counting() as narrow:
        assert session.sql("SELECT id FROM t").to_arrow().num_rows == 3000
    with counting() as whole:
        found = session.sql("SELECT x FROM t").to_arrow()["x"].combine_chunks()
    assert (found.flatten().flatten().to_numpy() == values.ravel()).all()
    assert narrow.bytes < values.nbytes / 20 and whole.bytes < 1.2 * values.nbytes
    settle(".")
    script = """
        import re

        query = fs.read_hdf5("x.h5")
        read = lambda: int(re.search(r"rchar: (\\d+)", open("/proc/self/io").read())[1])
        before = read()
        print(fs.Dataset(query, output="numpy")[2999]["x"].sum(), read() - before > 10e6)
    """
    assert [run(script), run(script)] == [f"{values[-1].sum()} {scans}" for scans in (True, False)]


@needs_proc
def test_it_streams_and_can_be_left():
    make(x={"shape": (2000, 512, 1024), "dtype": "u1", "chunks": (4, 512, 1024)})
    script = """
        query = fs.read_hdf5("x.h5")
        print(sum(batch.num_rows for batch in query.to_batches()))
        unfinished = query.to_batches()
        next(unfinished)
    """
    output, peak = run_watching_memory(script)
    assert output == "2000" and peak < 300 << 20
