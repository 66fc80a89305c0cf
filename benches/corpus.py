"""The rows that every contender gets, whatever format holds them."""

import itertools
import random
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from . import CORES, cache, images

LABELS = 1000
SCHEMA = pa.schema({"image": pa.large_binary(), "label": pa.int64(), "score": pa.float64()})
_BATCH_BYTES = 16 << 20


class Row(NamedTuple):
    image: bytes
    label: int
    score: float


@dataclass(frozen=True)
class Corpus:
    """`rows` rows that cycle through the images in `folder`, with uniformly random labels and scores."""

    folder: Path
    rows: int
    extension: str = "jpg"

    @cached_property
    def files(self) -> list[Path]:
        return images.find(self.folder) if self.extension == "jpg" else images.find(self.folder, [f".{self.extension}"])

    @cached_property
    def location(self) -> Path:
        # Sharded formats are laid out for the number of workers.
        return cache.location("rows", images.fingerprint(self.files), self.rows, CORES)

    def __iter__(self) -> Iterator[Row]:
        rng = random.Random(0)
        stamp = {"jpg": _stamp_jpeg, "png": _stamp_png, "npy": bytes.__add__}[self.extension]
        blobs = itertools.cycle(path.read_bytes() for path in self.files)
        for number, blob in zip(range(self.rows), blobs, strict=False):
            yield Row(stamp(blob, b"%d" % number), rng.randrange(LABELS), rng.random())

    def reader(self) -> pa.RecordBatchReader:
        def batches() -> Iterator[pa.RecordBatch]:
            rows, size = iter(self), max(1, int(_BATCH_BYTES / images.mean_bytes(self.files)))
            while chunk := list(itertools.islice(rows, size)):
                yield pa.record_batch(list(zip(*chunk, strict=True)), schema=SCHEMA)

        return pa.RecordBatchReader.from_batches(SCHEMA, batches())


# A comment makes each copy of an image distinct. Columnar formats would otherwise store the few originals in a
# dictionary, and a checksum could not tell rows apart.


def _stamp_jpeg(blob: bytes, text: bytes) -> bytes:
    # After the first segment, because JFIF and EXIF headers must come first.
    at = 4 + int.from_bytes(blob[4:6], "big")
    return b"".join((blob[:at], b"\xff\xfe", struct.pack(">H", len(text) + 2), text, blob[at:]))


def _stamp_png(blob: bytes, text: bytes) -> bytes:
    chunk = b"tEXtComment\0" + text
    body, end = blob[:-12], blob[-12:]
    return b"".join((body, struct.pack(">I", len(chunk) - 4), chunk, struct.pack(">I", zlib.crc32(chunk)), end))
