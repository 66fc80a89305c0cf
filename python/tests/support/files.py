"""Tables saved in each format that `FROM 'path'` reads."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import ferrosql as fs
from support.queries import quoted

COLUMNAR = ["parquet", "arrow", "feather", "arrows", "arrows.gz", "arrow.zst"]
TEXTUAL = ["csv", "tsv", "jsonl", "json", "csv.gz", "jsonl.zst"]


def save(path, content, **options):
    """`content` is text, bytes, or a table that takes the format that the name says. Gives the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    packing = path.suffix if path.suffix in (".gz", ".zst") else ""
    if not isinstance(content, str | bytes):
        content = _encoded(pa.table(content), path.name.removesuffix(packing).rpartition(".")[2], options)
    data = content.encode() if isinstance(content, str) else content
    pack = {".gz": lambda: gzip.compress(data, 1), ".zst": lambda: pa.compress(data, "zstd", asbytes=True)}
    path.write_bytes(pack[packing]() if packing else data)
    return str(path)


def _encoded(table, extension, options):
    sink = pa.BufferOutputStream()
    if extension == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in table.to_pylist())
    if extension == "json":
        return json.dumps(table.to_pylist(), indent=2)
    if extension == "parquet":
        pq.write_table(table, sink, **options)
    elif extension in ("csv", "tsv"):
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(delimiter="," if extension == "csv" else "\t"))
    else:
        settings = pa.ipc.IpcWriteOptions(compression="lz4" if extension == "feather" else None)
        start = pa.ipc.new_stream if extension == "arrows" else pa.ipc.new_file
        with start(sink, table.schema, options=settings) as writer:
            writer.write_table(table, **options)
    return sink.getvalue().to_pybytes()


def read(path, rest=""):
    return fs.sql(f"FROM {quoted(path)} {rest}").to_arrow().to_pydict()


def numbered(count, start=0, width=0):
    ids = range(start, start + count)
    return pa.table({"id": list(ids), "text": [f"row {i}".ljust(width, ".") for i in ids]})
