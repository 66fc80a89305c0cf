"""Datasets of the same kind of rows in awkward shapes. Each lies in `data` inside its folder."""

import io
import itertools
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from . import cache, stores
from .corpus import Corpus


def _pieces(corpus: Corpus, count: int) -> list[pa.Table]:
    table, size = corpus.reader().read_all(), max(1, corpus.rows // count)
    return [table.slice(start, size) for start in range(0, corpus.rows, size)]


def _appends(corpus: Corpus, count: int, out: Path) -> None:
    import ferrosql as fs

    for piece in _pieces(corpus, count):
        fs.write(piece, out, mode="append")


def _layers(corpus: Corpus, count: int, out: Path) -> None:
    import ferrosql as fs

    fs.write(corpus.reader(), out)
    for name in map("extra{}".format, range(count)):
        fs.write(f"SELECT sample_id, basename, score * 2 AS {name} FROM {stores.quoted(out)}", out, layer=name)


def _columns(corpus: Corpus, count: int, out: Path) -> None:
    import ferrosql as fs

    table, rng = corpus.reader().read_all(), np.random.default_rng(0)
    for number in range(count):
        table = table.append_column(f"extra{number}", pa.array(rng.integers(0, 100, corpus.rows)))
    fs.write(table, out)


def _shards(corpus: Corpus, count: int, out: Path) -> None:
    """Links to tars, since the writer makes no shard so small."""
    import ferrosql as fs

    numbers = itertools.count()
    for shard, piece in enumerate(_pieces(corpus, count)):
        with tarfile.open(out.with_name(f"{shard:05}.tar"), "w", format=tarfile.USTAR_FORMAT) as archive:
            for row, number in zip(piece.to_pylist(), numbers, strict=False):
                facts = f'{{"label": {row["label"]}, "score": {row["score"]}}}'.encode()
                for extension, content in ((corpus.extension, row["image"]), ("json", facts)):
                    member = tarfile.TarInfo(f"{number:08}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    fs.write(fs.read_webdataset(str(out.with_name("*.tar"))), out, link=True)


SHAPES: dict[str, tuple[int, Callable[[Corpus, int, Path], None]]] = {
    "appends": (1000, _appends),
    "layers": (20, _layers),
    "columns": (500, _columns),
    "shards": (10_000, _shards),
}


def location(corpus: Corpus, shape: str, count: int) -> Path:
    return cache.location(shape, corpus.location, count) / "data"


def build(corpus: Corpus, shape: str, count: int) -> None:
    cache.build(location(corpus, shape, count).parent, lambda out: SHAPES[shape][1](corpus, count, out / "data"))
