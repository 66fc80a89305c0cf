"""The guide runs as it is written, with the real model, and drops exactly the faults that were planted."""

import json
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import ferrosql as fs
from support.models import with_dinov2
from support.pictures import encode, photo
from support.processes import start
from support.queries import column

GUIDE = Path(__file__).parents[2] / "docs/cleaning.md"
REPORT = """
import json
print(json.dumps({
    "faults": {row["basename"]: row["fault"] for row in session.sql("FROM judged WHERE fault IS NOT NULL").rows()},
    "leaks": [row["basename"] for row in leaks.rows()],
    "nearest": [row["basename"] for row in nearest.rows()],
    "accuracy": float(accuracy),
}))
"""


def flower(name, seed):
    """The classes differ in their colour."""
    picture = photo(320, 240, seed)
    return picture if name == "rose" else ImageOps.colorize(picture.convert("L"), "darkgreen", "white")


def screenshot(seed):
    rng, page = np.random.default_rng(seed), Image.new("RGB", (320, 240), "white")
    for line in range(14):
        words = ("".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 8))) for _ in range(rng.integers(3, 12)))
        ImageDraw.Draw(page).text((rng.integers(5, 60), 8 + 16 * line), " ".join(words), fill="black")
    return encode(page, "PNG")


def test_the_planted_faults_are_the_ones_dropped():
    good = {
        f"{'test' if seed < 4 else 'train'}/{name}/{seed}": flower(name, seed)
        for seed, name in enumerate(["rose", "daisy"] * 8)
    }
    faulty = {
        "train/rose/cut": ("broken", encode(flower("rose", 20))[:3000]),
        "test/daisy/page": ("broken", b"<html>404</html>"),
        "train/daisy/icon": ("tiny", encode(flower("daisy", 21).resize((48, 36)))),
        "train/rose/smear": ("blurry", encode(flower("rose", 22).filter(ImageFilter.GaussianBlur(4)))),
    }
    copies = {
        "train/rose/0-smaller": encode(good["train/rose/4"].resize((200, 150))),
        "train/daisy/0-recompressed": encode(good["train/daisy/5"].resize((316, 237)), quality=30),
        "train/rose/0-leak": encode(good["test/rose/2"].resize((400, 300))),
    }
    screenshots = {f"train/{name}": screenshot(seed) for seed, name in enumerate(["rose/screenshot", "daisy/text"])}
    files = {name: encode(picture, quality=90) for name, picture in good.items()} | copies | screenshots
    for name, data in (files | {name: data for name, (_, data) in faulty.items()}).items():
        path = Path("photos", name + (".png" if name in screenshots else ".jpg"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    code = "".join(re.findall(r"^```python\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL))
    with start(code + REPORT, env=with_dinov2()) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    report = json.loads(output.splitlines()[-1])
    assert report["faults"] == {name: fault for name, (fault, _) in faulty.items()}
    assert report["leaks"] == ["train/rose/0-leak"]
    assert report["nearest"][:2] == list(screenshots)
    assert sorted(column("SELECT basename FROM 'clean'")) == sorted(good), output
    assert report["accuracy"] == 1
    assert not list(Path("clean").rglob("*.tar"))
    assert fs.verify("clean") == []
