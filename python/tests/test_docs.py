"""The manual's examples run, page by page, beside a folder of photos and a dataset made from it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import add_layer
from support.pictures import encode, photo
from support.recordings import by_soundfile, film, tones

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|sql)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# One has SQL for another engine, one needs a cluster, and one a model. Their own tests run them.
APART = ("duckdb.md", "scale.md", "cleaning.md")
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if page.name not in APART]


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


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, photos, open_store):
    text = page.read_text()
    if any("s3://my-bucket" in code for _, code in BLOCK.findall(text)):
        text = text.replace("s3://my-bucket", open_store("s3").url("docs"))
    if "fs.Audio(" in text:
        record()
    if page.name != "README.md":
        fs.write(fs.read_folder("photos"), "flowers")
        add_layer("flowers", "captions", [(i, {"caption": "a red flower"}) for i in range(0, 12, 2)])
    names, session = {}, fs.Session()
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for statement in code.strip().removesuffix(";").split(";\n"):
            assert session.sql(statement).to_arrow().num_rows or "CREATE" in statement, statement


def test_links_lead_somewhere():
    for page in [*PAGES, *(ROOT / "docs" / name for name in APART)]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_demo_learns():
    command = [sys.executable, ROOT / "examples/train.py", "--epochs", "3"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    first, _, last = map(float, re.findall(r"loss (\d\.\d+) +[\d,]+ images/s", output))
    assert last < first
