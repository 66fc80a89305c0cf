"""Datasets made by ferroload's own writers, and ways to alter them."""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import ferroload
import pyarrow as pa
import pyarrow.parquet as pq

PART = "index/part-00000.parquet"
SHARD = "shards/shard-00000.tar"

# In a row, None leaves the value out; this hands ferroload a real None, which it stores as text.
NONE = object()


def blob(number, kind="image"):
    """Bytes that no other number or kind has, of a length that varies."""
    return f"{kind}:{number};".encode() * (1 + number % 5)


def numbered(count, start=0):
    return [{"image": blob(i), "label": i % 3} for i in range(start, start + count)]


def _split(row):
    blobs = {name: value for name, value in row.items() if isinstance(value, bytes)}
    meta = {
        name: None if value is NONE else value
        for name, value in row.items()
        if value is not None and name not in blobs and name != "basename"
    }
    return blobs, meta


def write_samples(root, samples, modalities=("image",)):
    """Writes (basename, blobs, metadata) triples exactly as they are."""
    writer = ferroload.Writer(str(root), "test")
    for name in modalities:
        writer.declare(name, *(("jpg", "tensor", "image") if name == "image" else ("bin", "tensor", "raw")))
    for sample in samples:
        writer.add(*sample)
    writer.close()
    return Path(root)


def write(root, rows, modalities=("image",), first_id=0):
    """Writes dicts, whose bytes values are blobs. The basename defaults to `s<sample_id>`."""
    samples = ((row.get("basename", f"s{i}"), *_split(row)) for i, row in enumerate(rows, first_id))
    return write_samples(root, samples, modalities)


def write_parts(root, parts, modalities=("image",)):
    """Writes one shard and index part per list of rows. ferroload would start a new one only after 512 MiB."""
    root = write(root, [], modalities)
    entries, start = [], 0
    for number, rows in enumerate(parts):
        path = f"index/part-{number:05}.parquet"
        with tempfile.TemporaryDirectory() as scratch:
            piece = write(scratch, rows, modalities, first_id=start)
            edit_index(piece, sample_id=range(start, start + len(rows)), shard_id=[number] * len(rows))
            shutil.move(piece / PART, root / path)
            shutil.move(piece / SHARD, root / f"shards/shard-{number:05}.tar")
        entries.append({"path": path, "start_id": start, "rows": len(rows)})
        start += len(rows)
    shards = read_manifest(root)["shards"] | {"count": len(parts)}
    edit_manifest(root, index={"rows": start}, index_shards=entries, shards=shards)
    return root


def add_layer(root, name, rows, modalities=(), partition=None):
    """Adds (sample_id, row) pairs in the order given, to the end of the layer if it exists."""
    writer = ferroload.LayerWriter(str(root), name, dict.fromkeys(modalities, "bin"), partition)
    for sample_id, row in rows:
        writer.add(sample_id, *_split(row))
    writer.close()


def write_sparse(root, sizes):
    """Writes huge blobs that take no disk: zeros, with the sample_id in the first and last eight bytes."""
    root = write(root, [{"image": b"x"}] * len(sizes))
    offsets = []
    with open(root / SHARD, "wb") as shard:
        for i, size in enumerate(sizes):
            member = tarfile.TarInfo(f"s{i}.jpg")
            member.size = size
            shard.write(member.tobuf(tarfile.USTAR_FORMAT))
            offsets.append(shard.tell())
            for position in (0, size - 8):
                shard.seek(offsets[-1] + position)
                shard.write(i.to_bytes(8, "little"))
            shard.write(bytes(-size % 512))
        shard.write(bytes(1024))
    edit_index(root, image_off=offsets, image_len=sizes)
    return root


def read_index(root, path=PART):
    return pq.ParquetFile(Path(root, path)).read()


def edit_index(root, path=PART, **columns):
    """Replaces the first column of each name, and keeps its type."""
    table = read_index(root, path)
    for name, values in columns.items():
        position = table.schema.names.index(name)
        field = table.schema.field(position)
        table = table.set_column(position, field, pa.array(values, field.type))
    pq.write_table(table, Path(root, path), compression="zstd", row_group_size=8192, write_page_index=True)


def read_manifest(root):
    return json.loads(Path(root, "manifest.json").read_text())


def edit_manifest(root, **fields):
    manifest = read_manifest(root) | fields
    for path in ("manifest.json", f"versions/v{manifest['version']}.json"):
        Path(root, path).write_text(json.dumps(manifest))


def snapshot(root):
    """Every file below `root` with its bytes, to show that nothing changed."""
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}
