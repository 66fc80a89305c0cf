"""Every set of real files imports unchanged, and ferroload opens the result."""

import gzip
import json
import tarfile

import ferroload
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.queries import column, records, rows

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")


def import_and_open(source):
    """Returns the blobs of each modality as ferroload reads them, having checked that we read the same."""
    fs.write(source, "data")
    dataset, blobs = ferroload.Dataset.open("data"), {}
    for field in fs.sql("SELECT * FROM 'data'").schema:
        if pa.types.is_large_binary(field.type):
            blobs[field.name] = [dataset.read(i, field.name) for i in range(len(dataset))]
            assert blobs[field.name] == column(f"SELECT \"{field.name}\" FROM 'data'")
    assert len(dataset) == source.count()
    return blobs


FOLDERS = "audio coco exif-orientation flowers formats huggingface/features jpeg pngsuite spoken-digits video"


@pytest.mark.parametrize("name", FOLDERS.split())
def test_folders(sample_files, name):
    paths = [path for path in (sample_files / name).rglob("*.*") if path.is_file()]
    media = [path.read_bytes() for path in paths if path.suffix not in (".md", ".txt", ".json")]
    blobs = import_and_open(fs.read_folder(sample_files / name))
    assert sorted(blob for values in blobs.values() for blob in values if blob is not None) == sorted(media)


def test_an_image_folder_with_boxes(sample_files):
    folder = sample_files / "huggingface/imagefolder"
    lines = sorted(map(json.loads, (folder / "metadata.jsonl").read_text().splitlines()), key=lambda r: r["file_name"])
    assert import_and_open(fs.read_folder(folder)) == {"image": [(folder / r["file_name"]).read_bytes() for r in lines]}
    assert column("SELECT objects FROM 'data'") == [line["objects"] for line in lines]


def test_an_audio_folder(sample_files):
    assert list(import_and_open(fs.read_folder(sample_files / "huggingface/audiofolder"))) == ["audio"]
    assert rows("SELECT basename, text, age FROM 'data'") == [("1", "big cat", 8), ("2", "small cat", 3)]


def test_parquet_audio(sample_files):
    folder = sample_files / "huggingface/parquet-audio"
    stored = pq.read_table(folder).to_pylist()
    assert import_and_open(fs.read_huggingface(folder)) == {"audio": [row["audio"]["bytes"] for row in stored]}
    assert rows("SELECT basename || '.wav', label, label_name, split FROM 'data'") == [
        (row["audio"]["path"], row["label"], str(row["label"]), "test") for row in stored
    ]


@pytest.mark.parametrize("name", ["compressed.tar", "mpdata.tar", "sample.tgz", "tendata.tar", "testgz.tar"])
def test_webdataset(sample_files, name):
    path, expected = sample_files / "webdataset" / name, {}
    fields = {"png": ("image", bytes), "cls": ("label", int), "txt.gz": ("text", lambda b: gzip.decompress(b).decode())}
    with tarfile.open(path) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            key, _, extension = member.name.partition(".")
            field, convert = fields.get(extension, (extension, bytes))
            expected.setdefault(key, {"basename": key})[field] = convert(tar.extractfile(member).read())
    import_and_open(fs.read_webdataset(path))
    assert records(f"SELECT {', '.join(next(iter(expected.values())))} FROM 'data'") == list(expected.values())


def test_coco_captions_by_a_join(sample_files):
    coco, session = sample_files / "coco", fs.Session()
    notes = [note for path in coco.glob("annotations/*.json") for note in json.loads(path.read_text())["annotations"]]
    session.register("photos", fs.read_folder(coco))
    session.register("notes", pa.Table.from_pylist(notes))
    joined = session.sql("""
        SELECT photos.*, captions FROM photos
        LEFT JOIN (SELECT image_id, array_agg(caption ORDER BY id) AS captions FROM notes GROUP BY image_id)
        ON image_id = CAST(split_part(basename, '/', 2) AS BIGINT)
        ORDER BY basename
    """)
    paths = sorted(coco.glob("*/*.jpg"))
    assert import_and_open(joined) == {"image": [path.read_bytes() for path in paths]}
    notes.sort(key=lambda note: note["id"])
    assert rows("SELECT split, captions FROM 'data'") == [
        (path.parent.name, [note["caption"] for note in notes if note["image_id"] == int(path.stem)]) for path in paths
    ]
