"""The manual's examples run, page by page, beside a folder of photos and a dataset made from it."""

import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import add_layer
from support.manual import BLOCK, PAGES, ROOT, run_examples
from support.pictures import encode, photo
from support.recordings import by_soundfile, film, tones
from support.sources import make_tar, put

# These need another engine, a cluster, a model or data of their own. Other tests run them.
APART = ("duckdb.md", "scale.md", "cleaning.md", "speech.md", "text.md")
EXAMPLES = [page for page in PAGES if page.name not in APART and BLOCK.search(page.read_text())]


@pytest.fixture
def photos():
    for number in range(12):
        path = Path("photos", ["daisy", "rose", "tulip"][number % 3], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(photo(500, 400, seed=number), quality=98))


def record():
    Path("sounds").mkdir()
    Path("videos").mkdir()
    for number, rate in enumerate([8000, 44100]):
        Path("sounds", f"{number}.flac").write_bytes(by_soundfile(tones(2 + 3 * number, rate), rate, "FLAC"))
        Path("videos", f"{number}.mp4").write_bytes(film(75, sound=("aac", tones(3, rate), rate)))


def labelled_photos():
    return list(fs.read_folder("photos").rows())


def pack_tars():
    rows = labelled_photos()
    for number in range(4):
        fields = [(row["basename"], row["image"], str(row["label"])) for row in rows[number::4]]
        members = [member for key, jpg, cls in fields for member in [(f"{key}.jpg", jpg), (f"{key}.cls", cls)]]
        make_tar(f"shards/train-{number:03}.tar", members)


def pack_hub_files():
    rows = [{"image": {"bytes": row["image"], "path": "a.jpg"}, "label": row["label"]} for row in labelled_photos()]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["daisy", "rose", "tulip"]}}
    table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    for split in ("train", "test"):
        pq.write_table(table, put(f"data/{split}-00000-of-00001.parquet", b"", root="hub"))


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_examples(page, photos, open_store):
    text = page.read_text()
    if any("s3://my-bucket" in code for _, code in BLOCK.findall(text)):
        text = text.replace("s3://my-bucket", open_store("s3").url("docs"))
    if "fs.Audio(" in text:
        record()
    if "shards/train-" in text:
        pack_tars()
    if "FROM 'hub'" in text:
        pack_hub_files()
    if page.name != "README.md":
        fs.write(fs.read_folder("photos"), "flowers")
        add_layer("flowers", "captions", [(i, {"caption": "a red flower"}) for i in range(0, 12, 2)])
    run_examples(text)


def test_the_guide_to_speech():
    words, lines = ["Yes, please.", "No."], ["File,Transcript,Speaker"]
    for number in range(27):
        rate, kind = [(8000, "wav"), (44100, "flac"), (16000, "wav")][number % 3]
        sound = by_soundfile(tones(0.3 + number * 7 % 27 / 50, rate, 1 + number % 2), rate, kind.upper())
        put(f"{number}.{kind}", sound[: len(sound) // 2] if number == 9 else sound, root="recordings")
        lines.append(f'{number}.{kind},"{words[number % 2]}",{"ana" if number < 6 else "ben"}')
    put("empty.wav", b"", root="recordings")
    put("unheard.wav", sound, root="recordings")
    Path("transcripts.csv").write_text("\r\n".join([*lines, "empty.wav,No.,ben", "lost.wav,No.,ben"]), "utf-8-sig")
    Path("metadata.csv").write_text('a|"No," he said.|x\n')
    Path("1.trans.txt").write_text("a NO HE SAID\n")

    names, results = run_examples((ROOT / "docs/speech.md").read_text())

    assert sorted(row["basename"] for row in names["unmatched"].rows()) == ["lost", "unheard"]
    assert results == [[{"basename": "a", "text": text}] for text in ('"No," he said.', "NO HE SAID")]
    assert ["'9.wav'" in error.message for error in names["loader"].errors] == [True]
    assert names["losses"][-1] < names["losses"][0]
    batches = sorted(sorted(batch["audio_length"].tolist()) for batch in names["batches"])
    lengths = [length for batch in batches for length in batch]
    assert (len(batches), len(lengths)) == (3, 20) and lengths == sorted(lengths)


def test_the_guide_to_text(store):
    texts = {number: f"Document {number}, " + "word " * (2 + number % 9) for number in range(200)}
    rows = [{"id": at, "text": text, "meta": {"language": "de" if at % 4 == 0 else "en"}} for at, text in texts.items()]
    for part in range(2):
        lines = "\n".join(map(json.dumps, rows[100 * part : 100 * part + 100]))
        store.put(f"docs/corpus/{part}.jsonl.gz", gzip.compress(lines.encode()))

    names, _ = run_examples((ROOT / "docs/text.md").read_text().replace("s3://my-bucket", store.url("docs")))

    held_out = {row["id"] for row in names["test"].rows()}
    wanted = [text for number, text in texts.items() if number % 4 and number not in held_out]
    served = [row for batch in names["remaining"] for row in batch]
    assert names["tokenizer"].batch_decode(served, skip_special_tokens=True) == wanted[48:]


def test_the_demo_learns():
    command = [sys.executable, ROOT / "examples/train.py", "--epochs", "3"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    first, _, last = map(float, re.findall(r"loss (\d\.\d+) +[\d,]+ images/s", output))
    assert last < first
