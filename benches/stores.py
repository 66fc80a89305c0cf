"""A corpus in each contender's format, written by that format's own writer."""

import math
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from . import CORES, cache
from .corpus import SCHEMA, Corpus, Row


def location(corpus: Corpus, store: str) -> Path:
    return corpus.location / store


def build(corpus: Corpus, store: str) -> None:
    cache.build(location(corpus, store), lambda out: _WRITERS[store](corpus, out))


def write_ferroload(rows: Iterable[Row], extension: str, out: Path) -> None:
    import ferroload

    writer = ferroload.Writer(str(out), "bench")
    writer.declare("image", extension, "tensor", "image")
    for number, row in enumerate(rows):
        writer.add(f"{number:08}", {"image": row.image}, {"label": row.label, "score": row.score})
    writer.close()


def _layered(corpus: Corpus, out: Path) -> None:
    """ferroload's copy, with the same shards and three layers of a column each."""
    import ferrosql as fs

    build(corpus, "ferroload")
    plain = location(corpus, "ferroload")
    shutil.copytree(plain, out, ignore=shutil.ignore_patterns("shards"), dirs_exist_ok=True)
    shutil.copytree(plain / "shards", out / "shards", copy_function=os.link)
    for name in ("extra0", "extra1", "extra2"):
        fs.write(f"SELECT sample_id, basename, score * 2 AS {name} FROM {quoted(out)}", out, layer=name)


def _files(corpus: Corpus, out: Path) -> None:
    for number, row in enumerate(corpus):
        (out / f"{number:08}-{row.label}.{corpus.extension}").write_bytes(row.image)


def list_files(store: Path) -> list[tuple[str, int]]:
    """The paths and labels in a `files` store."""
    return [(str(path), int(path.stem.partition("-")[2])) for path in sorted(store.iterdir())]


def _webdataset(corpus: Corpus, out: Path, image: str = "image", label: str = "label") -> None:
    import webdataset

    # Workers take whole shards, so equal shards keep them equally busy.
    per_shard = math.ceil(corpus.rows / (2 * CORES))
    with webdataset.ShardWriter(str(out / "%04d.tar"), maxcount=per_shard, maxsize=math.inf, verbose=0) as writer:
        for number, row in enumerate(corpus):
            writer.write({"__key__": f"{number:08}", image: row.image, label: b"%d" % row.label})


def _huggingface(corpus: Corpus, out: Path) -> None:
    import datasets

    table = corpus.reader().read_all().select(["image", "label"])
    datasets.Dataset(table, fingerprint="bench").save_to_disk(str(out))


def _lance(corpus: Corpus, out: Path) -> None:
    import lance

    lance.write_dataset(corpus.reader(), str(out))


def _mosaic(corpus: Corpus, out: Path) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(out), columns={"image": "bytes", "label": "int"}) as writer:
        for row in corpus:
            writer.write({"image": row.image, "label": row.label})


def _litdata(corpus: Corpus, out: Path) -> None:
    from litdata.streaming import Cache

    writer = Cache(str(out), chunk_bytes="64MB")
    for number, row in enumerate(corpus):
        writer[number] = {"image": row.image, "label": row.label}
    writer.done()
    writer.merge()


def _parquet(corpus: Corpus, out: Path) -> None:
    import pyarrow.parquet as pq

    # Images do not compress, and small row groups let a reader skip more of them and use every core.
    with pq.ParquetWriter(out / "rows.parquet", SCHEMA, compression="none", use_dictionary=["label"]) as writer:
        for batch in corpus.reader():
            writer.write_batch(batch)


_WRITERS: dict[str, Callable[[Corpus, Path], None]] = {
    "ferroload": lambda corpus, out: write_ferroload(corpus, corpus.extension, out),
    "layered": _layered,
    "files": _files,
    "webdataset": _webdataset,
    # For readers that go by a member's extension.
    "tars": lambda corpus, out: _webdataset(corpus, out, corpus.extension, "cls"),
    "huggingface": _huggingface,
    "lance": _lance,
    "mosaic": _mosaic,
    "litdata": _litdata,
    "parquet": _parquet,
}


def quoted(path: Path) -> str:
    """`path` as an SQL string."""
    return "'" + str(path).replace("'", "''") + "'"
