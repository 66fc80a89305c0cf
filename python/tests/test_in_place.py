"""Rows of Parquet and Arrow files by position: the right values, from any writer's layout and under any query."""

import os
import pickle
import random
import shutil

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.corpora import corpus, lists, plain, served
from support.files import save
from support.loading import first, ids, resumed, saved
from support.pictures import encode, photo
from support.processes import run

ROWS = 2500


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    gaps = pa.array(rng.random(ROWS) < 0.1)
    lengths = np.where(gaps, 0, rng.integers(0, 300, ROWS))
    lengths[7] = 0 if gaps[7].as_py() else 40_000
    blobs = [
        None if row % 11 == 1 else rng.bytes((0, 90_000, 300, 700)[row % 200 if row % 200 < 4 else 3])
        for row in range(ROWS)
    ]
    text = corpus(ROWS)["text"].combine_chunks()
    turns = pa.StructArray.from_arrays([pa.array(["user"] * ROWS), text], ["role", "content"], mask=gaps)
    return pa.table(
        {
            "id": np.arange(ROWS),
            "text": pa.compute.if_else(gaps, None, text),
            "blob": pa.array(blobs, pa.binary()),
            "tokens": lists(rng.integers(0, 50_000, lengths.sum()).astype(np.int32), lengths, gaps),
            "vector": pa.FixedSizeListArray.from_arrays(rng.random(ROWS * 128, np.float32), 128),
            "turns": lists(turns, [2, 0] * (ROWS // 2)),
        }
    )


def by_duckdb(table, path):
    duckdb.from_arrow(table).write_parquet(path)


DELTAS = {"text": "DELTA_BYTE_ARRAY", "blob": "DELTA_LENGTH_BYTE_ARRAY", "tokens.list.element": "DELTA_BINARY_PACKED"}
WRITERS = {
    "default.parquet": {},
    "indexed.parquet": {"write_page_index": True, "data_page_size": 70_000, "write_batch_size": 50},
    "groups.parquet": {"row_group_size": 100},
    "small-pages.parquet": {"data_page_size": 2000, "write_batch_size": 7, "compression": "none"},
    "v2.parquet": {"data_page_version": "2.0", "use_dictionary": False},
    "zstd.parquet": {"compression": "zstd", "data_page_size": 200_000, "write_batch_size": 100},
    "gzip.parquet": {"compression": "gzip", "compression_level": 1, "data_page_version": "2.0"},
    "lz4.parquet": {"compression": "lz4", "write_page_checksum": True},
    "deltas.parquet": {
        "use_dictionary": False,
        "column_encoding": DELTAS | {"vector.list.element": "BYTE_STREAM_SPLIT"},
    },
    "duckdb.parquet": by_duckdb,
    "polars.parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars.arrow": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "file.arrow": {"max_chunksize": 700},
    "stream.arrows": {"max_chunksize": 90},
}


def listed_bytes(dataset):
    """The size of the row list, as a child process would get it."""
    rows = dataset._rows.feed.export()[0]
    return len(rows) if isinstance(rows, bytes) else os.fstat(rows).st_size


@pytest.mark.parametrize("name", WRITERS)
def test_any_rows_of_any_writer(wide, name):
    WRITERS[name](wide, name) if callable(WRITERS[name]) else save(name, wide, **WRITERS[name])
    dataset = fs.Dataset(f"FROM '{name}'", output="numpy")
    assert listed_bytes(dataset) < 20 * ROWS
    rng = random.Random(name)
    for rows in ([7], [1], [ROWS - 1, 0, 0], rng.choices(range(ROWS), k=150), range(1000, 1300)):
        assert list(map(plain, dataset.__getitems__(rows))) == wide.take(list(rows)).to_pylist()


@pytest.mark.parametrize("name", ["packed.feather", "packed.arrows.gz"])
def test_compressed_arrow_is_listed_whole(name):
    table = corpus(ROWS)
    dataset = fs.Dataset(f"FROM '{save(name, table)}'", output="numpy")
    assert listed_bytes(dataset) > table.nbytes
    assert dataset[2001] == table.slice(2001, 1).to_pylist()[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for part in range(3):
        save(folder / f"a/part={part}/x.parquet", corpus(1200, start=1200 * part), row_group_size=500)
    save(folder / "b.arrows", corpus(ROWS, start=3000), max_chunksize=400)
    save(folder / "small.parquet", corpus(30, start=9000))
    fs.write(pa.table({"id": range(0, 3600, 9), "image": [b"%d" % i for i in range(400)]}), folder / "images")
    return folder


QUERIES = [
    "FROM a",
    "SELECT text FROM a",
    "SELECT id, text, text AS again, upper(text) || label AS loud FROM a WHERE id >= 1700 AND label < 4",
    "SELECT id, text FROM a WHERE length(text) > 700 AND part = 1",
    "SELECT id, text, length(text) AS size FROM b ORDER BY text DESC LIMIT 50 OFFSET 3",
    "SELECT id, {'t': text, 'l': label} AS pair FROM (SELECT * FROM b WHERE label = 3) AS inner_rows WHERE id > 3100",
    "SELECT a.id, a.text, b.text AS other FROM a JOIN b USING (id) ORDER BY id",
    "SELECT a.id, b.text FROM a LEFT JOIN b USING (id) WHERE a.id > 2900 ORDER BY 1",
    "SELECT a.id, a.text, b.t FROM a LEFT JOIN (SELECT id, left(concat(text), 1) t FROM b) b USING (id) ORDER BY 1",
    "SELECT x.text, y.text AS next FROM a x FULL JOIN a y ON x.id + 3000 = y.id ORDER BY x.id, y.id",
    "SELECT id, text FROM a WHERE id IN (SELECT id FROM b) ORDER BY id",
    "SELECT id, text FROM a WHERE label = 0 OR id IN (SELECT id + 1 FROM b) ORDER BY id",
    "SELECT id, text FROM a WHERE id > (SELECT avg(id) FROM a) ORDER BY id",
    "SELECT id, text FROM a QUALIFY row_number() OVER (PARTITION BY label ORDER BY id DESC) <= 5 ORDER BY id",
    "SELECT id, text FROM a UNION ALL SELECT id, lower(text) FROM b UNION ALL SELECT id, text FROM small",
    "SELECT id, image, text FROM a JOIN images USING (id) ORDER BY id",
    "SELECT id, md5(image) AS hash, text || md5(image) AS mixed, image FROM a JOIN images USING (id) ORDER BY id",
]


@pytest.fixture
def sessions(folder):
    """One on the files, and one on the same rows in memory."""
    files, memory = fs.Session(), fs.Session()
    for name, path in {"a": "a", "b": "b.arrows", "small": "small.parquet", "images": "images"}.items():
        files.register(name, files.sql(f"FROM '{folder / path}'"))
        memory.register(name, files.sql(f"FROM {name}").to_arrow())
    return files, memory


@pytest.mark.parametrize("text", QUERIES)
def test_queries_carry_addresses(sessions, text):
    files, memory = sessions
    expected = memory.sql(text).to_arrow().to_pylist()
    dataset = fs.Dataset(files.sql(text), output="numpy")
    if "UNION" in text:
        expected.sort(key=lambda row: (row["id"], row["text"]))
        assert sorted(dataset.__getitems__(range(len(dataset))), key=lambda row: (row["id"], row["text"])) == expected
    else:
        assert dataset.__getitems__(range(len(dataset))) == expected
        assert files.sql(text).to_arrow().to_pylist() == expected
    assert listed_bytes(dataset) < 2000 + 100 * len(expected)


def test_other_plans_list_their_values(sessions):
    files, memory = sessions
    text = "SELECT label, max(text) AS text FROM a GROUP BY label ORDER BY label"
    assert (
        fs.Dataset(files.sql(text), output="numpy").__getitems__(range(10)) == memory.sql(text).to_arrow().to_pylist()
    )


def test_files_whose_columns_differ():
    tables = [corpus(ROWS), corpus(5, start=ROWS).drop_columns("text"), corpus(ROWS, start=5000)]
    tables[2] = tables[2].select([2, 0]).cast(pa.schema({"text": pa.large_string(), "id": pa.int32()}))
    for number, table in enumerate(tables):
        save(f"parts/{number}.parquet", table)
    dataset = fs.Dataset("SELECT id, text FROM 'parts'", output="numpy")
    found = dataset.__getitems__([ROWS + 6, ROWS + 1, 3])
    assert [row["text"] for row in found] == [tables[2]["text"][1].as_py(), None, tables[0]["text"][3].as_py()]


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_ranks_share_the_rows_and_resume(folder, shuffle):
    text, everything = f"FROM '{folder}/a' WHERE label <> 3", pq.read_table(folder / "a")["text"].to_pylist()

    def loader(**ranks):
        return fs.Loader(text, 100, shuffle=shuffle, seed=4, output="numpy", **ranks)

    ranks = [loader(rank=rank, world_size=3) for rank in range(3)]
    begun = [row for rank in ranks for row in ids(first(rank, 4), "id")]
    rest, texts = served(resumed(loader(), saved(ranks[0])))
    assert sorted(begun + rest) == [row for row in range(3600) if row * 7 % 10 != 3]
    assert texts == [everything[row] for row in rest]
    assert (rest == sorted(rest)) == (shuffle is False)


def test_weights_and_splits(folder):
    train, test = fs.sql(f"SELECT id, text, (label = 7)::INT AS weight FROM '{folder}/a'").split(0.2, group="id")
    drawn, texts = served(fs.Loader(train, 500, weights="weight", output="numpy"))
    assert {row % 10 for row in drawn} == {1} and [int(text.split()[0]) for text in texts] == drawn
    assert not set(drawn) & set(served(fs.Loader(test, 500, output="numpy"))[0])


def test_workers_and_pickles(folder):
    script = """
        import pickle
        from torch.utils.data import DataLoader

        loader = fs.Loader(f"FROM '{sys.argv[1]}/a' WHERE label < 5", 200, shuffle=True)
        own = sorted(text for batch in loader for text in batch["text"])
        forked = DataLoader(loader, batch_size=None, num_workers=2, multiprocessing_context="fork")
        spawned = DataLoader(loader, batch_size=None, num_workers=1, multiprocessing_context="spawn")
        for batches in (forked, spawned, pickle.loads(pickle.dumps(loader))):
            assert sorted(text for batch in batches for text in batch["text"]) == own
        print(len(own))
    """
    assert run(script, folder, env={"PYTHONWARNINGS": "ignore"}) == "1800"


@pytest.mark.parametrize("name", ["x.parquet", "x.arrow"])
def test_a_file_that_changes_is_never_read_wrongly(name):
    table = corpus(ROWS)
    # As many bytes, laid out alike.
    other = table.set_column(2, "text", pa.compute.utf8_upper(table["text"]))
    options = {"compression": "none"} if name == "x.parquet" else {}
    save(name, table, **options)
    dataset, loader = (
        fs.Dataset(f"FROM '{name}'", output="numpy"),
        fs.Loader(f"FROM '{name}'", 9, shuffle=True, output="numpy"),
    )
    assert dataset[5]["text"] == table["text"][5].as_py()
    state, pickled = saved(loader), pickle.dumps(dataset)
    shutil.copy(name, f"copy-{name}")
    save(name, other, **options)
    for read in (lambda: dataset[5], lambda: dataset[2400], lambda: next(iter(loader))):
        with pytest.raises(fs.CorruptError, match=f"{name}: it has changed"):
            read()
    with pytest.raises(fs.ArgumentError, match=r"changed|no longer"):
        pickle.loads(pickled)
    with pytest.raises(fs.ArgumentError):
        fs.Loader(f"FROM '{name}'", 9, shuffle=True, output="numpy").load_state_dict(state)
    assert fs.Dataset(f"FROM '{name}'", output="numpy")[5]["text"] == other["text"][5].as_py()
    os.replace(f"copy-{name}", name)
    assert len(list(resumed(fs.Loader(f"FROM '{name}'", 9, shuffle=True, output="numpy"), state))) == len(loader)


def test_a_damaged_page_is_named_or_skipped():
    save("x.parquet", corpus(ROWS), row_group_size=500, use_dictionary=False)
    with open("x.parquet", "r+b") as file:
        file.seek(pq.read_metadata("x.parquet").row_group(2).column(2).data_page_offset)
        file.write(b"\xff" * 64)
    with pytest.raises(fs.CorruptError, match=r"x.parquet: column \"text\", row group 2"):
        fs.Dataset("FROM 'x.parquet'", output="numpy")[1200]
    loader = fs.Loader("FROM 'x.parquet'", 500, shuffle=True, on_error="skip", output="numpy")
    assert sorted(served(loader)[0]) == [*range(1000), *range(1500, ROWS)]
    assert len(loader.errors) == 500


def test_more_files_than_descriptors():
    for number in range(300):
        save(f"parts/{number:03}.parquet", corpus(8, start=8 * number))
    script = """
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        batches = list(fs.Loader("FROM 'parts'", 64, shuffle=True, output="numpy"))
        print(sum(int(text.split()[0]) == i for batch in batches for i, text in zip(batch["id"], batch["text"])))
    """
    assert run(script) == "2400"


@pytest.mark.parametrize("read", ["FROM '{}'", "SELECT image.bytes AS image, label FROM '{}'", fs.read_huggingface])
def test_hugging_face_images_train_directly(read):
    images = [encode(photo(400, 300, seed), quality=100) for seed in range(24)]
    assert sum(map(len, images)) > 1 << 20
    media = [{"bytes": image, "path": f"{row}.jpg"} for row, image in enumerate(images)]
    path = save("train-00000-of-00001.parquet", {"image": media, "label": range(24)}, row_group_size=10)
    options = {"shuffle": True, "decode": {"image": fs.Image(32, crop="random")}, "output": "numpy"}
    loader = fs.Loader(read(path) if callable(read) else read.format(path), 24, **options)
    (ours,), (expected,) = loader, fs.Loader(pa.table({"image": images, "label": range(24)}), 24, **options)
    assert (ours["image"] == expected["image"]).all() and (ours["label"] == expected["label"]).all()
    assert listed_bytes(loader) < 4000


@pytest.mark.parametrize("name", ["x.parquet", "saved/data-00000-of-00001.arrows"])
def test_media_is_written_as_a_modality(name):
    image = encode(photo(8, 8))
    rows = [{"bytes": image, "path": "a.jpg"}, None, {"bytes": None, "path": "b.jpg"}]
    save(name, {"image": rows, "n": [1, 2, 3]})
    with pytest.raises(fs.ArgumentError, match="column 'image': a row has a path and no bytes"):
        fs.write(f"FROM '{name}'", "data")
    fs.write(f"FROM '{name}' WHERE n < 3", "data")
    assert fs.sql("SELECT image, image_len, image_path, n FROM 'data'").to_arrow().to_pydict() == {
        "image": [image, None],
        "image_len": [len(image), None],
        "image_path": ["a.jpg", None],
        "n": [1, 2],
    }


def test_media_without_bytes_is_named():
    save(
        "x.parquet",
        {"image": [{"bytes": encode(photo(8, 8)), "path": "a.jpg"}, {"bytes": None, "path": "b.jpg"}, None]},
    )
    with pytest.raises(fs.ArgumentError, match=r"NULL in row 1 of the query \(sample b.jpg\)"):
        fs.Loader("FROM 'x.parquet'", decode={"image": fs.Image(4)})
    loader = fs.Loader("FROM 'x.parquet'", 3, decode={"image": fs.Image(4)}, on_error="skip", output="numpy")
    assert [batch["image"].shape for batch in loader] == [(1, 3, 4, 4)]


def test_real_audio(sample_files):
    path = sample_files / "huggingface/parquet-audio/test-00000-of-00001.parquet"
    expected, dataset = pq.read_table(path).to_pylist(), fs.Dataset(f"FROM '{path}'", output="numpy")
    assert [dataset[row] for row in range(0, len(expected), 7)] == expected[::7]
    assert listed_bytes(dataset) < 20 * len(expected)
    options = {"shuffle": True, "decode": {"audio": fs.Audio(16_000, seconds=1)}, "output": "numpy"}
    blobs = pa.table({"audio": [row["audio"]["bytes"] for row in expected]})
    ours, theirs = (next(iter(fs.Loader(source, 32, **options))) for source in (f"FROM '{path}'", blobs))
    assert ours["audio"].shape[-1] == 16_000 and ours["audio"].any() and (ours["audio"] == theirs["audio"]).all()


def test_a_null_label_is_refused_before_the_first_batch(folder):
    with pytest.raises(fs.ArgumentError, match="column 'label' has a NULL in row 3599"):
        fs.Loader(f"SELECT text, nullif(id, 3599) AS label FROM '{folder}/a'", shuffle=True, output="numpy")


@pytest.mark.parametrize("name", ["x.parquet", "x.arrow"])
@pytest.mark.parametrize("axes", [None, [2, 0, 1]])
def test_tensors_have_their_shapes(name, axes):
    flat = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(600 * 600, np.float32), 600)
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [3, 10, 20], permutation=axes), flat)
    values = flat.values.to_numpy().reshape(600, 3, 10, 20).transpose(0, *(axis + 1 for axis in axes or range(3)))
    save(name, {"id": range(600), "x": tensors})
    batch = next(iter(fs.Loader(f"FROM '{name}'", 50, shuffle=True, output="numpy")))
    np.testing.assert_array_equal(batch["x"], values[batch["id"]], strict=True)
    np.testing.assert_array_equal(fs.Dataset(f"FROM '{name}'", output="numpy")[77]["x"], values[77], strict=True)


def test_hugging_face_arrays_have_their_shapes():
    values = np.arange(24, dtype=np.int16).reshape(4, 2, 3)
    about = {
        "ARROW:extension:name": "datasets.features.features.Array2DExtensionType",
        "ARROW:extension:metadata": '[[2, 3], "int16"]',
    }
    schema = pa.schema([pa.field("x", pa.list_(pa.list_(pa.int16())), metadata=about)])
    save("x.arrows", pa.table({"x": values.tolist()}, schema))
    np.testing.assert_array_equal(next(iter(fs.Loader("FROM 'x.arrows'", 4, output="numpy")))["x"], values, strict=True)
