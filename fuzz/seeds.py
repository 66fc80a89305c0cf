"""Small valid inputs for each target, from which the search starts."""

import gzip
import io
import itertools
import json
import struct
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import ferrosql as fs
from support import datasets, sounds
from support.pictures import encode, patch, photo, raw_png
from support.recordings import by_soundfile, film, tones
from support.sources import tar_bytes
from support.variants import START_OF_FRAME, orientations

FILE_MARK = b"\n--file--"


def jpegs() -> Iterator[bytes]:
    """Large enough to be spliced, and to have their luma read."""
    picture = photo(232, 168)
    for subsampling, restarts, optimize in itertools.product(range(3), [0, 9], [False, True]):
        yield encode(picture, quality=70, subsampling=subsampling, restart_marker_blocks=restarts, optimize=optimize)
    yield from (encode(picture.convert(mode), quality=80) for mode in ("L", "CMYK"))
    yield patch(encode(picture), START_OF_FRAME, 11, b"\x41")
    yield encode(photo(464, 160), quality=40)
    yield encode(photo(24, 16), progressive=True)
    yield orientations(24, 16)["orientation 6"]


def pngs() -> Iterator[bytes]:
    for color, channels in [(0, 1), (2, 3), (6, 4)]:
        yield bytes([3, 5, color]) + b"".join(bytes([kind, *range(3 * channels)]) for kind in range(5))


def images() -> Iterator[bytes]:
    picture = photo(12, 10)
    for format, mode in itertools.product(["PNG", "GIF", "BMP", "TIFF", "WEBP"], ["RGB", "RGBA", "L", "P", "1"]):
        yield encode(picture.convert(mode), format)
    yield from (encode(picture, "TIFF", compression=kind) for kind in ("tiff_lzw", "tiff_deflate", "packbits", "jpeg"))
    yield encode(picture.convert("YCbCr"), "TIFF")
    yield encode(picture, "WEBP", lossless=True)
    yield encode(picture, "WEBP", save_all=True, append_images=[Image.new("RGB", picture.size)])
    yield raw_png(2, 2, 16, 2, [bytes(12)] * 2)
    yield from (orientations(12, 10, format)["orientation 7"] for format in ("PNG", "TIFF", "WEBP"))


def arrays() -> Iterator[bytes]:
    for array in [np.ones((4, 5, 3), np.uint8), np.ones((4, 5), np.uint8), np.ones((2, 3), ">f4").T, np.ones(())]:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def audio() -> Iterator[bytes]:
    for name in sounds.ENCODINGS:
        yield sounds.encoded(name, 1, 32000 if "ac3" in name else 16000, 0.12)
    for subtype in ("PCM_24", "FLOAT", "IMA_ADPCM", "ULAW"):
        yield by_soundfile(tones(0.1, 8000, 2), 8000, "WAV", subtype)
    yield by_soundfile(tones(0.7, 8000, 3), 8000, "OGG", "VORBIS")


def videos() -> Iterator[bytes]:
    for format, codec in [("mp4", "libx264"), ("mov", "mjpeg"), ("matroska", "libx264"), ("avi", "mpeg4")]:
        yield film(5, format, codec, size=(16, 16), pixels="yuvj420p" if codec == "mjpeg" else "yuv420p")
    yield film(5, "webm", "libvpx-vp9", size=(16, 16), is_piped=True)
    yield film(5, size=(16, 16), turn=(90, True), muxer={"movflags": "empty_moov+frag_keyframe"})


def csvs() -> list[bytes]:
    texts = [
        'id,text,flag,when\n1,"a ""b""\nc",true,2024-01-31\n2, d ,NA,2024-02-01 10:00:00\n',
        "Title;;\r\nprice;day;n\r\n1.234,5;31.01.2024;\u22123\r\n0,5;01.02.2024;007\r\nTotal;;\r\n",
        'a\tb\n"x\t1e5\n"y"\t2024-01-31T10:00:00Z\n',
        "sep=|\ncreated|b|\n45000|1/2/2024|\n",
    ]
    return [*(text.encode() for text in texts), texts[0].encode("utf-16"), gzip.compress(texts[0].encode())]


def jsons() -> list[bytes]:
    rows = [{"a": 1, "b": [{"c": "é\n😀", "d": None}, {}], "e": "12"}, {"a": 2.5, "b": [], "f": {"g": [[True]]}}]
    texts = ["\n".join(map(json.dumps, rows)), json.dumps(rows, indent=1), json.dumps({"rows": rows, "n": 2})]
    texts.append('{"a": NaN, "b": 18446744073709551615, "c": [1, "x"]}\n{"a": [1], "b": -1, "c": {}}')
    return [*(text.encode() for text in texts), pa.compress(texts[0].encode(), "zstd", asbytes=True)]


def tables() -> list[pa.Table]:
    ids = range(12)
    return [
        pa.table({"id": ids, "text": [f"row {i % 3}" if i % 4 else None for i in ids]}),
        pa.table({"tokens": [[i] * (i % 4) for i in ids], "media": [{"bytes": b"xy", "ok": i < 5} for i in ids]}),
        pa.table({"vector": pa.array([[0.5, i] for i in ids], pa.list_(pa.float32(), 2))}),
        pa.table({"hash": pa.array([b"abcd", None] * 6, pa.binary(4))}),
        pa.table({"class": pa.array(["a", "b"] * 6).dictionary_encode(), "nothing": pa.nulls(12)}),
        pa.table({"view": pa.array(["short", "longer than twelve"] * 6, pa.string_view())}),
    ]


def parquets() -> Iterator[bytes]:
    def encoded(table: pa.Table, **options: object) -> bytes:
        pq.write_table(table, file := io.BytesIO(), write_statistics=False, **options)
        return file.getvalue()

    for table, codec, version in itertools.product(tables()[:4], ["none", "snappy"], ["1.0", "2.0"]):
        for is_indexed in (False, True):
            layout = {"write_page_index": is_indexed, "use_dictionary": not is_indexed, "store_schema": False}
            yield encoded(table, compression=codec, data_page_version=version, max_rows_per_page=5, **layout)
    yield from (encoded(tables()[0], compression=codec) for codec in ("zstd", "gzip", "brotli", "lz4"))
    yield from (encoded(table, compression="none") for table in tables()[2:])
    deltas = {"id": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY"}
    yield encoded(tables()[0], compression="none", use_dictionary=False, column_encoding=deltas)
    # Its page is cut at each 64 KiB.
    yield encoded(pa.table({"text": [f"{i} " * 4000 for i in range(18)]}), use_dictionary=False)


def arrows() -> Iterator[bytes]:
    layouts = [(pa.ipc.new_file, None), (pa.ipc.new_stream, None), (pa.ipc.new_file, "lz4"), (pa.ipc.new_file, "zstd")]
    for table, (start, codec) in itertools.product(tables(), layouts):
        with start(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
            writer.write_table(table, 7)
        yield file.getvalue()


def tars() -> Iterator[bytes]:
    members = [("a.jpg", b"photo"), ("a.json", '{"n": [1]}'), ("b.cls", "3"), ("b.txt.gz", gzip.compress(b"text"))]
    long_names = [(f"./{'long/' * 30}c.jpg", b"x"), ("d.txt", "é")]
    files = [tar_bytes(members), tar_bytes([*members[1:], members[0]], tarfile.USTAR_FORMAT)]
    files += [tar_bytes(long_names, format) for format in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT)]
    yield from (file.rstrip(b"\0") + bytes(-len(file.rstrip(b"\0")) % 512 + 1024) for file in files)
    yield from (gzip.compress(file) for file in files[:2])


def bundled(root: Path) -> bytes:
    paths = [root / "manifest.json", *root.glob("index/**/*.parquet"), *root.glob("shards/**/*.tar")]
    return b"".join(FILE_MARK + f"{path.relative_to(root)}\n".encode() + path.read_bytes() for path in paths)


def bundles() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        fs.write(pa.table({"image": [b"one", None], "label": [1, 2]}), ours)
        yield bundled(ours)
        vectors = pa.array([[0.5] * 16], pa.list_(pa.float32(), 16))
        layer = fs.sql(f"SELECT sample_id, basename FROM '{ours}' LIMIT 1").to_arrow().append_column("vector", vectors)
        fs.write(layer, ours, layer="vectors")
        yield bundled(ours)

        datasets.write(theirs, [{"image": bytes(16), "label": 1}])
        yield bundled(theirs)
        # Not compressed, so that a path can change. Some lead to the forbidden files.
        index = datasets.read_index(theirs)
        index = index.drop_columns([name for name in index.column_names if name == "shard"])
        for shard in ("shard-00000.tar", "../../../secret.tar", "../../secret.bin", "../../data/../secret.tar"):
            pq.write_table(index.append_column("shard", [[shard]]), theirs / datasets.PART, compression="none")
            yield bundled(theirs)
        datasets.add_layer(theirs, "masks", [(0, {"mask": b"mask", "label": 2.5})], ["mask"])
        yield bundled(theirs)


def references() -> Iterator[bytes]:
    for text in ("\nshards/own.tar", "\n../../secret.tar", "\nshards/../../secret.bin", "/../..\nsecret.tar"):
        yield struct.pack("<qq", 512, 16) + text.encode()


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "jpeg": jpegs,
    "png": pngs,
    "image": images,
    "npy": arrays,
    "audio": audio,
    "video": videos,
    "csv": csvs,
    "json": jsons,
    "parquet": parquets,
    "parquet_rows": parquets,
    "arrow": arrows,
    "arrow_rows": arrows,
    "tar": tars,
    "dataset": bundles,
    "reference": references,
}
