"""Input past each limit of docs/limits.md is refused, under a cap on memory and time."""

import base64
import gzip
import io
import json
import os
import re
import struct
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import ferrosql as fs
from support import capped
from support.datasets import edit_manifest, read_manifest, write_sparse
from support.false_parquet import VALUE, false_parquet
from support.files import save
from support.pictures import encode, patch, photo, raw_png
from support.recordings import by_ffmpeg, by_soundfile, film, tones
from support.sources import tar_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MIB = 1 << 20
LARGEST = 2**31 - 1


@pytest.fixture(scope="module")
def evaluate():
    with capped.evaluator() as evaluate:
        yield evaluate


@pytest.fixture
def expect(evaluate):
    def expect(code, pattern):
        outcome = evaluate(code)
        assert re.match(pattern, outcome, re.DOTALL), outcome[:500]

    return expect


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=list(named))


def packed(piece, times, codec="zstd"):
    """Many frames of one piece, which takes no time to make."""
    return pa.compress(piece, codec, asbytes=True) * times


def nested(levels):
    array = pa.array([1])
    for _ in range(levels):
        array = pa.ListArray.from_arrays([0, 1], array)
    return pa.table({"x": array})


def npy(shape):
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text


def many_scans():
    data = encode(photo(8, 8).convert("L"), progressive=True)
    last = data.rindex(b"\xff\xda")
    return data[:-2] + data[last:-2] * 500 + data[-2:]


def huge_tiff():
    data = encode(photo(7, 9), "TIFF", compression="tiff_lzw")
    for tag, side in [(256, 7), (257, 9), (278, 9)]:
        data = data.replace(struct.pack("<HHIH", tag, 3, 1, side), struct.pack("<HHIH", tag, 3, 1, 20000))
    return data


PIXELS = "20000 x 20000 is over the limit of 268435456 pixels"
MP4_SIZE = struct.pack(">HHI", 96, 64, 72 << 16)


@cases(
    png=(lambda: raw_png(20000, 20000, 8, 2, [b""]), "Image(8)", PIXELS),
    jpeg=(lambda: patch(encode(photo(8, 8)), b"\xff\xc0", 5, struct.pack(">HH", 20000, 20000)), "Image(8)", PIXELS),
    gif=(lambda: patch(encode(photo(8, 8), "GIF"), b"GIF", 6, struct.pack("<HH", 20000, 20000)), "Image(8)", PIXELS),
    bmp=(lambda: patch(encode(photo(8, 8), "BMP"), b"BM", 18, struct.pack("<II", 20000, 20000)), "Image(8)", PIXELS),
    tiff=(huge_tiff, "Image(8)", PIXELS),
    side=(lambda: raw_png(2**26, 1, 1, 0, [bytes(2**23)]), "Image(224)", "over the limit of 262144 pixels a side"),
    scans=(many_scans, "Image(8)", "more than 500 scans"),
    npy_header=(lambda: npy("(1," + " " * 2**16 + ")"), "Array()", "over the limit of 65536"),
    npy_dimensions=(lambda: npy((1,) * 65), "Array()", "over 64 dimensions"),
    samples=(
        lambda: patch(by_ffmpeg(tones(0.1, 8000), 8000, "flac", "flac"), b"fLaC", 22, struct.pack(">I", 2**28 + 1)),
        "Audio()",
        "268435457 samples are over the limit",
    ),
    sample_rate=(lambda: by_soundfile(tones(0.1, 8000), 768_001), "Audio(16000)", "at 768001 Hz"),
    frame=(lambda: film(1).replace(MP4_SIZE, struct.pack(">HHI", 20000, 20000, 72 << 16)), "Video()", PIXELS),
    clip=(lambda: film(1, size=(320, 240)), "Video(65536)", "over the limit of 1073741824 pixels"),
)
def test_media(expect, case):
    make, decoder, cause = case
    save("blob", make())
    expect(f"decoded(fs.{decoder})", f"DecodeError: .*{cause}")


def test_a_png_is_unpacked_no_further_than_its_pixels(expect):
    save("blob", raw_png(1, 1, 8, 0, [b"\7", bytes(16 * MIB)]))
    expect("decoded(fs.Image(mode='L')).tolist()", re.escape("[[[7]]]"))


def test_no_room_is_made_for_the_exif_that_a_webp_declares(expect):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("blob", patch(encode(photo(12, 10), "WEBP", exif=exif), b"EXIF", 4, struct.pack("<I", 2**32 - 300)))
    expect("decoded(fs.Image()).shape", re.escape("(3, 12, 10)"))


def test_an_array_too_large_for_a_list(expect):
    fs.write(pa.table({"blob": [npy((2**24 + 1,)) + bytes(2**24 + 1)]}), "data")
    expect("""rows("SELECT npy_values(blob) FROM 'data'")""", "DecodeError: .*over the limit of 16777216")


def test_a_blob_of_300_mb_is_read_and_one_of_8_gib_is_not(expect):
    write_sparse("data", [300 * 10**6])
    expect("""rows("SELECT image FROM 'data'")["image"].nbytes // 10**6""", "300$")
    save("photos/huge.jpg", b"")
    os.truncate("photos/huge.jpg", 8 << 30)
    refusal = "UnsupportedError: .*{}.*a blob must be under 8 GiB"
    expect("fs.read_folder('photos').to_arrow()", refusal.format(r"huge\.jpg"))
    expect("list(fs.Loader(fs.read_folder('photos'), output='numpy'))", refusal.format(r"huge\.jpg"))
    member = tarfile.TarInfo("huge.jpg")
    member.size = 8 << 30
    os.truncate(save("huge.tar", member.tobuf(tarfile.GNU_FORMAT)), member.size + 1536)
    expect("fs.read_webdataset('huge.tar').to_arrow()", refusal.format(r"huge\.tar, sample 0"))


def with_key(text):
    return lambda manifest: json.dumps(manifest)[:-1] + f', "more": {text()}}}'


def with_rows(count):
    def edit(manifest):
        manifest["index"]["rows"] = manifest["index_shards"][0]["rows"] = count
        return json.dumps(manifest)

    return edit


def with_huge_vectors(manifest):
    schema = pa.schema({"x": pa.list_(pa.float64(), LARGEST)}).serialize().to_pybytes()[8:]
    # A message is a table whose third field points at the schema, which a manifest has at its root.
    (table,) = struct.unpack_from("<I", schema)
    field = table + struct.unpack_from("<H", schema, table - struct.unpack_from("<i", schema, table)[0] + 8)[0]
    root = struct.pack("<I", field + struct.unpack_from("<I", schema, field)[0])
    manifest["extensions"]["ferrosql"]["columns"]["arrow_schema"] = base64.b64encode(root + schema[4:]).decode()
    return json.dumps(manifest)


@cases(
    values=(with_key(lambda: "[" + "0," * 2**24 + "0]"), r"UnsupportedError: .*manifest\.json: .*16777216 values"),
    nesting=(with_key(lambda: "[" * 100_000 + "]" * 100_000), r"CorruptError: .*manifest\.json: .*recursion limit"),
    rows=(with_rows(2**62), r"UnsupportedError: .*manifest\.json: .*over the limit of 100000000000"),
    version=(lambda manifest: json.dumps(manifest | {"version": 2**64 - 1}), "CorruptError: .*can have version"),
    fixed_size=(with_huge_vectors, "UnsupportedError: .*column 'x'.*over 16 GiB"),
)
def test_manifests(expect, case):
    edit, refusal = case
    fs.write(pa.table({"x": pa.nulls(2, pa.list_(pa.float64()))}), "data")
    save("data/manifest.json", edit(read_manifest("data")))
    expect("""rows("FROM 'data'")""", refusal)


def test_a_manifest_for_ten_billion_rows_is_read_and_one_over_256_mib_is_not(expect):
    fs.write(pa.table({"x": [1]}), "data")
    starts = range(0, 10**10, 125_000)
    parts = [{"path": f"index/{start:0800}.parquet", "start_id": start, "rows": 125_000} for start in starts]
    edit_manifest("data", index={"rows": 10**10}, index_shards=parts)
    assert Path("data/manifest.json").stat().st_size > 65 * 10**6
    expect("""rows("FROM ferroload_versions('data')")["rows"].to_pylist()""", r"\[10000000000\]")
    os.truncate("data/manifest.json", 256 * MIB + 1)
    expect("""rows("FROM 'data'")""", r"CorruptError: .*manifest\.json: it is larger than the limit of 268435456")


def test_a_column_that_nests_too_deeply_to_be_read_is_not_written(expect):
    fs.write(nested(48), "data")
    assert fs.sql("SELECT x FROM 'data'").to_arrow().to_pylist() == nested(48).to_pylist()
    save("deep.arrow", nested(49))
    expect("""fs.write("FROM 'deep.arrow'", 'deep')""", "UnsupportedError: .*column 'x'.*over 48 levels of nesting")
    save("deeper.arrow", arrow_stream(nested(62)))
    expect("""rows("FROM 'deeper.arrow'")""", r"CorruptError: .*deeper\.arrow.*depth limit")


def as_index(data):
    fs.write(pa.table({"x": ["other"]}), "data")
    (part,) = Path("data/index").glob("*.parquet")
    part.write_bytes(data)
    return """rows("SELECT x FROM 'data'")["x"].to_pylist()"""


def as_table(data):
    save("a.parquet", data)
    return """rows("SELECT x FROM 'a.parquet'")["x"].to_pylist()"""


def in_place(data):
    save("a.parquet", data)
    return """next(iter(fs.Loader("SELECT x FROM 'a.parquet'", shuffle=True, output="numpy")))["x"]"""


REFUSED = r"(Corrupt|Unsupported)Error: .*\.parquet.*"


@pytest.mark.parametrize("read", [as_index, as_table, in_place])
@cases(
    sound=({}, r"\['text'\]"),
    sound_brotli=({"codec": "brotli", "body": packed(VALUE, 1, "brotli")}, r"\['text'\]"),
    nesting=({"depth": 30_000}, REFUSED + "over 100 levels of nesting"),
    members=({"members": LARGEST}, REFUSED + "metadata is damaged"),
    groups=({"groups": LARGEST}, REFUSED + "metadata is damaged"),
    snappy=({"codec": "snappy", "unpacked": LARGEST}, REFUSED + "over 256 times its size"),
    gzip=({"codec": "gzip", "unpacked": LARGEST}, REFUSED + "over 1100 times its size"),
    zstd=({"codec": "zstd", "unpacked": LARGEST}, REFUSED + "over 40000 times its size"),
    brotli=({"codec": "brotli", "body": packed(bytes(MIB), 1, "brotli")}, REFUSED + "more than the 8 bytes"),
    values=({"values": LARGEST}, REFUSED + "over the limit of 268435456"),
    dictionary=({"entries": LARGEST}, REFUSED + "declares 2147483647 values"),
)
def test_parquet(expect, read, case):
    claims, outcome = case
    expect(read(false_parquet(**claims)), outcome)


@pytest.mark.parametrize("read", [as_index, in_place])
def test_a_page_index_that_declares_too_many_pages(expect, read):
    expect(read(false_parquet(pages=LARGEST)), REFUSED + "metadata is damaged")


def test_a_row_group_too_large_for_an_index(expect):
    expect(as_index(false_parquet(rows=2**26 + 1)), REFUSED + "over the limit of 67108864")


def arrow_stream(table, codec=None):
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as to:
        to.write_table(table)
    return file.getvalue()


def overpacked_arrow():
    frame = b"\x28\xb5\x2f\xfd"
    data = arrow_stream(pa.table({"x": np.zeros(1000, np.int8)}), "zstd")
    return data.replace(struct.pack("<q", 1000) + frame, struct.pack("<q", 2**40) + frame)


def endless_arrow():
    return arrow_stream(pa.table({"x": pa.nulls(1234)})).replace(struct.pack("<q", 1234), struct.pack("<q", 2**60))


def sparse_objects():
    return '{"a": [' + json.dumps({f"key {i}": True for i in range(64)}) + ",{}" * 2**20 + "]}"


@cases(
    record=("a.txt", lambda: packed(b"x" * MIB, 65, "gzip"), "UnsupportedError: .*longer than 64 MiB"),
    ratio=("a.txt", lambda: packed(b"x" * MIB + b"\n", 4000), "UnsupportedError: .*1100 times"),
    csv_columns=("a.csv", lambda: "a," * 1001, "ArgumentError: .*more than 1000 columns"),
    csv_cells=("a.csv", lambda: "a,b\n1,2\n" + "," * 2**20, "CorruptError: .*line 3 has more than 1048576 cells"),
    json_columns=("a.json", lambda: json.dumps(dict.fromkeys(range(1001))), "ArgumentError: .*1000 different keys"),
    json_nesting=("a.json", lambda: '{"a":' * 100_000, "CorruptError: .*32 levels of nesting"),
    json_lists=("a.json", sparse_objects, r"CorruptError: .*2\^26 values in lists"),
    arrow_ratio=("a.arrows", overpacked_arrow, "UnsupportedError: .*over 40000 times its size"),
    arrow_values=("a.arrows", endless_arrow, "UnsupportedError: .*declares 1152921504606846976 values"),
)
def test_files_as_tables(expect, case):
    name, make, refusal = case
    save(name, make())
    expect(f"""rows("FROM '{name}'")""", refusal)


def one_member(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf()


def large_sample():
    noise = np.random.default_rng(0).bytes(4096)
    return packed(one_member("a.jpg", 129 * MIB), 1) + packed(noise + bytes(MIB - 4096), 129) + packed(bytes(1024), 1)


def empty_members(names):
    return b"".join(one_member(name, 0) for name in names)


def many_members():
    names = (f"{number}.jpg" for number in np.random.default_rng(0).integers(10**5, size=10_000))
    return packed(empty_members(names), 1601)


def scattered_members():
    """Long names fill the index with fewer members."""
    keys = [key.tobytes().hex().ljust(4000, "0") for key in np.random.default_rng(0).random((52_000, 3))]
    runs = [(field, keys[start : start + 1000]) for field in ("jpg", "png") for start in range(0, len(keys), 1000)]
    return b"".join(packed(empty_members(f"{key}.{field}" for key in run), 1) for field, run in runs)


@cases(
    members=(many_members, "UnsupportedError: .*more than 16000000 members"),
    scattered=(scattered_members, "UnsupportedError: .*104000 members, and those of one sample are not adjacent"),
    ratio=(lambda: gzip.compress(one_member("a.jpg", 1 << 32)), "UnsupportedError: .*over 250 times its size"),
    sample=(large_sample, "UnsupportedError: .*over 128 MiB"),
    text=(lambda: tar_bytes([("a.txt.gz", packed(b"x" * MIB, 4000, "gzip"))]), "ArgumentError: .*over 8 MiB of text"),
    fields=(lambda: tar_bytes([f"a.{i}x" for i in range(257)]), "ArgumentError: .*more than 256 different"),
    name=(lambda: tar_bytes(["a" * 4096 + ".jpg"]), "ArgumentError: .*over 4,096 bytes"),
    attributes=(lambda: one_member("a", 1 << 32, tarfile.XHDTYPE), "CorruptError: .*take 4294967296 bytes"),
)
def test_tars(expect, case):
    make, refusal = case
    save("a.tar", make())
    expect("fs.read_webdataset('a.tar').to_arrow()", refusal)


def test_a_brace_range(expect):
    expect("fs.read_webdataset('{0..99999}{0..99999}.tar')", "ArgumentError: .*more than 1000000 files")


LINKS = 20_000


@cases(
    comparisons="SELECT true" + " = true" * LINKS,
    likes="SELECT 'a'" + " LIKE 'a'" * LINKS,
    bits="SELECT 1" + " & 1" * LINKS,
    ins="SELECT true" + " IN (true, false)" * LINKS,
    betweens="SELECT true" + (" BETWEEN false AND true" + " = true" * 500) * 40,
    cases="SELECT 1" + " + CASE WHEN true THEN 1 END" * LINKS,
    lists="SELECT [1]" + " || [1, 2]" * LINKS,
    list_types="SELECT NULL::INT" + "[]" * LINKS,
    array_types="SELECT NULL::" + "ARRAY<" * LINKS,
    struct_types="SELECT NULL::" + "STRUCT<a INT, b " * LINKS,
    named_queries="WITH a AS (SELECT 1)" + "".join(f", a{i} AS (FROM a)" for i in range(LINKS)) + " FROM a",
    cross_joins="FROM a" + ", a" * LINKS,
    explains="EXPLAIN " * LINKS + "SELECT 1",
    brackets="SELECT " + "(" * LINKS,
)
def test_sql(expect, case):
    expect(f"rows({case!r})", "QueryError: .*(chains more than 1000|more than 100 levels of nesting)")


@cases(
    conditions="SELECT count(*) FROM (VALUES (1)) t(x) WHERE "
    + " OR ".join(f"x + 0 + 0 + 0 + 0 = {i}" for i in range(200)),
    listed="SELECT count(*) WHERE 1 IN (" + ", ".join(f"-{i} + 2" for i in range(2000)) + ")",
    branches="SELECT CASE " + " ".join(f"WHEN {i} = 1 THEN {i}" for i in range(2000)) + " END",
)
def test_sql_that_is_wide_and_not_deep(expect, case):
    expect(f"rows({case!r}).column(0).to_pylist()", r"\[1\]")
