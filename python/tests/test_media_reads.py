"""How many blobs and bytes the media functions read, wherever they stand in a query."""

import os
import random
import struct

import pyarrow as pa
import pytest
from PIL import Image

import ferrosql as fs
from support import duck
from support.engines import ENGINES, every_engine
from support.pictures import encode, photo
from support.queries import column, measure, quoted, rows
from support.remote import KB
from support.variants import ORIENTATION

ROWS = 40


@pytest.fixture
def data():
    """Each picture is wider than the one before. The last is no picture."""
    files = [encode(photo(64 + number, 48, seed=number)) for number in range(ROWS - 1)] + [b"<html>"]
    fs.write(pa.table({"image": files, "label": [number % 4 for number in range(ROWS)]}), "data")


def large_files():
    """300 x 200 once upright, and each about 200 KB or more."""
    noise = Image.frombytes("RGB", (200, 300), random.Random(0).randbytes(180_000))
    (exif := Image.Exif())[ORIENTATION] = 6
    jpeg = encode(noise, exif=exif, quality=100, subsampling=0)
    comment = b"\xff\xfe" + struct.pack(">H", 60_002) + bytes(60_000)
    return {
        "plain.jpg": jpeg,
        "late.jpg": jpeg[:2] + comment * 3 + jpeg[2:],
        "profile.png": encode(noise, "PNG", exif=exif, icc_profile=random.Random(1).randbytes(100_000)),
        "exif-at-end.webp": encode(noise, "WEBP", exif=exif, lossless=True, method=0),
        "directory-at-end.tif": encode(noise, "TIFF", exif=exif, compression="tiff_lzw"),
        "plain.bmp": encode(noise.transpose(Image.Transpose.TRANSPOSE), "BMP"),
    }


def write_large():
    files = large_files()
    fs.write(pa.table({"image": list(files.values()), "basename": list(files)}), "data")
    return files


# Each query, the blobs that it reads, and the rows that it gives.
OWN = [
    ("SELECT image_phash(image) FROM 'data' WHERE image_error(image) IS NULL AND image_sharpness(image) > 1", 40, 39),
    ("SELECT image_info(image), image_phash(image), image_brightness(image) FROM 'data'", 40, 40),
    ("SELECT *, image_phash(image) FROM 'data'", 40, 40),
    ("SELECT image_phash(image), md5(image) FROM 'data'", 40, 40),
    ("SELECT avg(image_brightness(image)) FROM 'data' WHERE image_error(image) IS NULL GROUP BY label", 40, 4),
    ("SELECT label FROM 'data' WHERE image_sharpness(image) > 1 AND label = 1", 10, 10),
    ("SELECT label FROM 'data' WHERE image_sharpness(image) BETWEEN 1 AND 1e9 AND sample_id % 10 = 1", 4, 4),
    ("SELECT label FROM 'data' WHERE image_sharpness(image) > 1 AND random() + label < 1", 10, 10),
    ("SELECT label FROM 'data' WHERE image_sharpness(image) > 1 AND label < (SELECT avg(label) FROM 'data')", 20, 20),
    ("SELECT label FROM 'data' WHERE image_sharpness(image) > 1 AND image_info(image).width < 67", 40 + 3, 3),
    ("SELECT * EXCLUDE (image) FROM (SELECT * FROM 'data' WHERE image_error(image) IS NULL) WHERE label = 1", 10, 10),
    ("SELECT image_phash(image) FROM 'data' ORDER BY label DESC LIMIT 3", 3, 3),
    ("SELECT image_info(image).width FROM 'data' ORDER BY random() LIMIT 3", 3, 3),
    ("SELECT image_phash(image) FROM 'data' LIMIT 3 OFFSET 9", 3, 3),
    ("SELECT image FROM 'data' ORDER BY image_sharpness(image) LIMIT 3", 40 + 3, 3),
    ("SELECT image_sharpness(image), image_phash(image) FROM 'data' ORDER BY image_sharpness(image) LIMIT 3", 40, 3),
    ("SELECT label FROM 'data' QUALIFY row_number() OVER (PARTITION BY image_phash(image)) = 1", 40, 40),
    ("SELECT image_phash(image) FROM 'data' JOIN (VALUES (3), (30)) AS k(id) ON sample_id + 1 = id", 2, 2),
    (
        "SELECT id FROM 'data', (VALUES (3), (30)) AS k(id) WHERE sample_id + 1 = id AND image_sharpness(image) > 1",
        2,
        2,
    ),
    (
        "SELECT a.label FROM 'data' a JOIN 'data' b USING (sample_id) "
        "WHERE image_sharpness(a.image) > 1 AND b.label = 2",
        10,
        10,
    ),
    (
        "SELECT label FROM 'data' WHERE image_error(image) IS NULL AND label IN (SELECT max(label) - 1 FROM 'data')",
        10,
        10,
    ),
    (
        "SELECT label FROM 'data' WHERE image_error(image) IS NULL "
        "AND sample_id NOT IN (SELECT sample_id FROM 'data' WHERE label > 0)",
        10,
        10,
    ),
    # This join multiplies the rows.
    ("SELECT a.label FROM 'data' a JOIN 'data' b USING (label) WHERE image_sharpness(a.image) > 1", 40, 390),
    (
        "SELECT 1 FROM 'data' a JOIN 'data' b ON image_phash(a.image) = image_phash(b.image) AND a.label = 0",
        (40, 50),
        10,
    ),
]


@pytest.mark.parametrize(("text", "blobs", "count"), OWN)
def test_blobs_read(data, text, blobs, count):
    with measure() as read:
        found = rows(text)
    least, most = blobs if isinstance(blobs, tuple) else (blobs, blobs)
    assert len(found) == count
    assert least <= read.blobs <= most


@pytest.mark.parametrize("text", [text for text, *_ in OWN if "random" not in text and "md5" not in text])
def test_duckdb_gives_the_same_rows(data, text):
    theirs = duck.fetch(duck.connect(), text)
    rounded = lambda found: sorted(repr([round(v, 9) if isinstance(v, float) else v for v in row]) for row in found)  # noqa: E731
    if "label DESC" not in text:
        assert rounded(rows(text)) == rounded(theirs)


@every_engine
@pytest.mark.parametrize(
    ("text", "blobs"),
    [
        ("SELECT image_error(image), image_phash(image), image_sharpness(image) FROM {}", 40),
        ("SELECT label FROM {} WHERE image_sharpness(image) > 1 AND label = 1", 10),
        ("SELECT image_phash(image) FROM (SELECT * FROM {} ORDER BY label LIMIT 3)", 3),
        pytest.param(
            "SELECT image_phash(image) FROM {} WHERE image_error(image) IS NULL AND image_sharpness(image) > 1",
            40,
            marks=duck.needs_v2_api,
        ),
        pytest.param(
            "SELECT image_phash(image) FROM {} JOIN (VALUES (3), (30)) k(id) ON sample_id = id",
            2,
            marks=duck.needs_v2_api,
        ),
    ],
)
def test_blobs_read_in_every_engine(data, query, text, blobs):
    with measure() as read:
        query(text.format("read_ferroload('data')"))
    assert read.blobs == blobs


@pytest.mark.parametrize(
    "source",
    [
        "(SELECT * FROM {} WHERE sample_id % 10 = 1 OFFSET 0) WHERE",
        "(SELECT * FROM {} JOIN (VALUES (1), (2), (3), (30)) k(id) ON sample_id + 1 = id OFFSET 0) WHERE",
    ],
)
def test_references_put_any_condition_first_in_duckdb(data, source):
    source = source.format("read_ferroload('data', refs => true)")
    text = f"SELECT count(*) FROM {source} image_sharpness(ferroload_read(image)) > 1"
    assert duck.fetch_counting(duck.connect(), text) == ([(4,)], 4)


def test_a_limit_stops_the_decoding():
    image = encode(photo(500, 400), quality=98)
    fs.write(pa.table({"image": [image] * 400}), "data")
    with measure() as read:
        text = "SELECT sample_id FROM 'data' WHERE image_sharpness(image) > 1 LIMIT 3"
        assert fs.Session(threads=2).sql(text).to_arrow()[0].to_pylist() == [0, 1, 2]
    assert read.blobs < 100


def test_a_condition_on_the_error_guards_a_function_that_can_fail(data):
    text = "SELECT count(*) FROM 'data' WHERE octet_length(image_resize(image, 8)) > 0 AND image_error(image) IS NULL"
    assert column(text) == [ROWS - 1]


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
def test_it_guards_on_any_table(kind):
    session = fs.Session()
    session.register("files", pa.table({"b": pa.array([encode(photo(9, 9))] * 3 + [b"<html>"], kind)}))
    assert session.sql("FROM files WHERE image_error(b) IS NULL AND octet_length(image_resize(b, 8)) > 0").count() == 3


def test_rows_that_a_signal_has_chosen_can_be_linked_and_loaded(data):
    text = "SELECT *, image_phash(image) AS phash FROM 'data' WHERE image_error(image) IS NULL AND label = 3"
    fs.write(text, "subset", link=True)
    assert not list(filter(None, (names for folder, _, names in os.walk("subset") if folder.endswith("shards"))))
    assert rows("SELECT image, phash FROM 'subset'") == rows(f"SELECT image, phash FROM ({text})")
    (batch,) = fs.Loader(text, 16, decode={"image": fs.Image(8)}, output="numpy")
    assert batch["phash"].tolist() == column("SELECT phash FROM 'subset'")


HEADER_QUERIES = [
    "SELECT sum(image_info(image).width) FROM {}",
    "SELECT 300 * count(*) FROM {} WHERE image_info(image).width > image_info(image).height",
    "SELECT image_info(image).width * count(*) FROM {} GROUP BY image_info(image).width",
    "SELECT sum(CASE WHEN image IS NULL THEN 0 WHEN image_info(image).height = 200 THEN 300 END) FROM {}",
    "SELECT 300 * count(*) FROM (SELECT * FROM {} ORDER BY image_info(image).width LIMIT 99)",
]


@pytest.mark.parametrize("text", HEADER_QUERIES)
def test_info_reads_only_headers(text):
    files = write_large()
    with measure() as read:
        assert column(text.format("'data'")) == [300 * len(files)]
    assert read.blob_bytes <= 12 * KB * len(files)


@pytest.mark.parametrize("engine", ["ferrosql", "duckdb"])
def test_info_reads_only_the_headers_of_references(engine):
    files = write_large()
    with measure() as read:
        found = ENGINES[engine]("SELECT image_info(image).width FROM read_ferroload('data', refs => true)")
    assert found[0].to_pylist() == [300] * len(files)
    assert read.blobs == len(files)
    assert read.blob_bytes <= 12 * KB * len(files)


def test_info_reads_only_the_headers_of_files(tmp_path):
    files = large_files()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    session = fs.Session()
    session.register("files", fs.read_folder(tmp_path))
    with measure() as read:
        assert session.sql("SELECT image_info(image).width FROM files").to_arrow()[0].to_pylist() == [300] * len(files)
    assert read.blob_bytes <= 12 * KB * len(files)


@pytest.mark.parametrize(("engine", "refs"), [("ferrosql", "false"), ("duckdb", "true")])
def test_info_moves_only_headers_from_a_store(store, no_cache, engine, refs):
    files = write_large()
    url = store.upload()
    found = ENGINES[engine](f"SELECT image_info(image).width FROM read_ferroload({quoted(url)}, refs => {refs})")
    assert found[0].to_pylist() == [300] * len(files)
    assert store.proxy.received(target=r"\.tar") < 0.15 * sum(map(len, files.values()))


def test_signals_move_each_image_once_from_a_store(store, no_cache):
    files = write_large()
    text = "SELECT image_phash(image) FROM {} WHERE image_error(image) IS NULL AND image_sharpness(image) > 1"
    assert column(text.format(quoted(store.upload()))) == column(text.format("'data'"))
    assert store.proxy.received(target=r"\.tar") < 1.05 * sum(map(len, files.values()))


def test_a_read_that_fails_is_an_error_and_not_null(store, no_cache):
    late = large_files()["late.jpg"]
    fs.write(pa.table({"image": [late]}), "data")
    url = store.upload()
    store.proxy.inject(403, method="GET", target=r"\.tar", skip=1, times=99)
    with pytest.raises(fs.Error, match="sample 0"):
        rows(f"SELECT image_info(image) FROM {quoted(url)}")


@pytest.mark.parametrize("function", ["image_info", "image_error"])
def test_a_damaged_shard_is_an_error_and_not_a_bad_image(data, function):
    (shard,) = (entry.path for entry in os.scandir("data/shards"))
    with open(shard, "r+b") as file:
        file.write(b"x")
    with pytest.raises(fs.Error, match="sample 0: no tar member"):
        rows(f"SELECT {function}(image) FROM 'data'")
