"""Folders of source images: sample photos, and the large and small images cut from photos."""

import importlib.util
import random
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from . import cache

_SAMPLES = {
    "skimage": ("data", ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]),
    "sklearn": ("datasets/images", ["china.jpg", "flower.jpg"]),
}
_LARGE_SIZES = [(1632, 1224), (2048, 1536), (2592, 1944), (3264, 2448), (4000, 3000)]
_THUMBNAILS = 4096
# Bounds the memory that decoded photos take, however large the folders are.
_MAX_PHOTOS = 256


def find(folder: Path, suffixes: Sequence[str] = (".jpg", ".jpeg")) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())


def fingerprint(files: Sequence[Path]) -> list[tuple[str, int, int]]:
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def mean_bytes(files: Sequence[Path]) -> float:
    return sum(path.stat().st_size for path in files) / len(files)


def samples() -> Path:
    """The photos that ship inside scikit-image and scikit-learn, as JPEGs."""

    def fill(out: Path) -> None:
        for package, (folder, names) in _SAMPLES.items():
            spec = importlib.util.find_spec(package)
            if spec is None or spec.origin is None:
                raise SystemExit(f"the sample photos need {package}: install benches/requirements.txt or pass --photos")
            for path in (Path(spec.origin).parent / folder / name for name in names):
                if path.suffix == ".jpg":
                    shutil.copy(path, out)
                else:
                    Image.open(path).convert("RGB").save(out / f"{path.stem}.jpg", quality=92, subsampling="4:4:4")

    return cache.build(cache.location("photos") / "samples", fill)


def large(photos: Sequence[Path]) -> Path:
    """4:2:0 JPEGs of 2 to 12 megapixels. They are collages: an enlarged photo has too little detail to decode."""

    def fill(out: Path) -> None:
        rng = random.Random(0)
        pool = _decoded(photos, rng)
        for number, (width, height) in enumerate(_LARGE_SIZES * 2):
            canvas = Image.new("RGB", (width, height))
            top = 0
            while top < height:
                left, step = 0, height
                while left < width:
                    photo = rng.choice(pool)
                    canvas.paste(photo, (left, top))
                    left, step = left + photo.width, min(step, photo.height)
                top += step
            canvas.save(out / f"{number:02}.jpg", quality=90, subsampling="4:2:0")

    return cache.build(cache.location("large", fingerprint(photos)), fill)


def thumbnails(photos: Sequence[Path]) -> Path:
    """32 x 32 PNGs of about 2 KB, each a shrunken square from a photo."""

    def fill(out: Path) -> None:
        rng = random.Random(0)
        pool = _decoded(photos, rng)
        for number in range(_THUMBNAILS):
            photo = rng.choice(pool)
            side = min(photo.size) * rng.uniform(0.2, 0.6)
            left, top = rng.uniform(0, photo.width - side), rng.uniform(0, photo.height - side)
            box = (left, top, left + side, top + side)
            thumbnail = photo.resize((32, 32), Image.Resampling.BILINEAR, box)
            thumbnail.save(out / f"{number:04}.png", icc_profile=None)  # A profile can outweigh the pixels.

    return cache.build(cache.location("thumbnails", fingerprint(photos)), fill)


def pixels(folder: Path, max_side: int) -> Path:
    """The photos as `.npy` files, in the form that `image_tensor` stores."""

    def fill(out: Path) -> None:
        for number, path in enumerate(find(folder)):
            photo = Image.open(path).convert("RGB")
            photo.thumbnail((max_side, max_side))
            np.save(out / f"{number:04}.npy", np.asarray(photo))

    return cache.build(cache.location("pixels", fingerprint(find(folder)), max_side), fill)


def _decoded(photos: Sequence[Path], rng: random.Random) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in rng.sample(photos, min(len(photos), _MAX_PHOTOS))]
