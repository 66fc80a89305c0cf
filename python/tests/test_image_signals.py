"""`image_error`, `image_phash`, `image_sharpness` and `image_brightness`, beside Pillow and `imagehash`."""

import itertools
import random

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageFilter

import ferrosql as fs
from support.bad_images import BAD, GOOD, first
from support.datasets import write
from support.engines import ENGINES, applied, every_engine
from support.pictures import encode, patch, photo, raw_png, upright
from support.variants import START_OF_FRAME, encodings, orientations

SIGNALS = "image_error(image) AS error, image_phash(image) AS phash, image_sharpness(image) AS sharpness"
SIGNALS += ", image_brightness(image) AS brightness"


def signals(files, query=ENGINES["ferrosql"]):
    """Returns {name: {signal: value}}."""
    write("data", [{"basename": name, "image": data} for name, data in files.items()])
    return {
        row.pop("basename"): row for row in query(f"SELECT basename, {SIGNALS} FROM read_ferroload('data')").to_pylist()
    }


def reference_hash(data):
    return int(str(imagehash.phash(upright(data))), 16)


def distance(one, other):
    return ((one ^ other) % 2**64).bit_count()


def reference_sharpness(data):
    luma = upright(data, "L")
    scale = min(1, 224 / max(luma.size))
    p = np.asarray(luma.resize([max(1, round(side * scale)) for side in luma.size], Image.LANCZOS), float)
    return (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * p[1:-1, 1:-1]).var()


def assert_as_reference(files, found, sharpness_within):
    for name, data in files.items():
        assert found[name]["error"] is None, name
        assert distance(found[name]["phash"], reference_hash(data)) <= 4, name
        assert found[name]["brightness"] == pytest.approx(np.mean(upright(data, "L")) / 255, abs=0.005), name
        assert found[name]["sharpness"] == pytest.approx(reference_sharpness(data), rel=sharpness_within), name


@pytest.fixture(scope="module")
def photos(sample_files):
    paths = sorted([*sample_files.glob("coco/*/*.jpg"), *sample_files.glob("flowers/*/*.jpg")][::3])
    assert len(paths) > 100
    return {str(path.relative_to(sample_files)): path.read_bytes() for path in paths}


@every_engine
def test_every_format(query):
    files = encodings()
    assert_as_reference(files, signals(files, query), sharpness_within=0.03)


@pytest.mark.parametrize(
    "size", [(333, 251), (501, 777), (1001, 700), (1999, 1203), (2500, 130), (896, 448), (940, 400)], ids=str
)
def test_photos_of_every_size_and_kind(size):
    picture = photo(*size)
    files = {str(option): encode(picture, subsampling=option, quality=90) for option in range(3)}
    files["grey"] = encode(picture.convert("L"), optimize=True)
    files["progressive"] = encode(picture, progressive=True)
    files["restarts"] = encode(picture, restart_marker_blocks=7)
    files["rgb"] = encode(picture, keep_rgb=True)
    files["cmyk"] = encode(picture.convert("CMYK"))
    files["png"] = encode(picture, "PNG", compress_level=1)
    assert_as_reference(files, signals(files), sharpness_within=0.15)


@pytest.mark.parametrize(("format", "size"), [("JPEG", (90, 60)), ("JPEG", (700, 500)), ("PNG", (90, 60))])
def test_the_hash_is_that_of_the_upright_picture(format, size):
    files = orientations(*size, format)
    found = signals(files)
    assert_as_reference(files, found, sharpness_within=0.15)
    assert min(distance(a["phash"], b["phash"]) for a, b in itertools.combinations(found.values(), 2)) > 10


def test_real_photos_hash_as_in_imagehash(photos):
    found = signals(photos)
    distances = [distance(found[name]["phash"], reference_hash(data)) for name, data in photos.items()]
    assert max(distances) <= 4
    assert np.mean(distances) < 0.7
    ratios = [found[name]["sharpness"] / reference_sharpness(data) for name, data in photos.items()]
    assert 0.8 < min(ratios) < max(ratios) < 1.15


def test_copies_are_near_and_other_photos_are_far(photos):
    originals, files = dict(list(photos.items())[::3]), {}
    for name, data in originals.items():
        picture = upright(data)
        half, larger = picture.reduce(2), picture.resize([side * 5 // 2 for side in picture.size], Image.BICUBIC)
        copies = [data, encode(half, quality=60), encode(larger), encode(picture, quality=25), encode(half, "WEBP")]
        files |= {f"{number} {name}": copy for number, copy in enumerate(copies)}
    found = signals(files)
    for name, number in itertools.product(originals, range(1, 5)):
        assert distance(found[f"0 {name}"]["phash"], found[f"{number} {name}"]["phash"]) <= 6, (name, number)
    hashes = [found[f"0 {name}"]["phash"] for name in originals]
    assert min(itertools.starmap(distance, itertools.combinations(hashes, 2))) > 10


def test_sharpness_follows_blur_and_not_resolution(photos):
    for number, data in enumerate([data for data in photos.values() if upright(data).width >= 500][:6]):
        files = {}
        for width, radius in itertools.product([240, 500, 1000, 2000], [0, 1, 3]):
            picture = upright(data)
            picture = picture.filter(ImageFilter.GaussianBlur(radius * picture.width / 224))
            picture = picture.resize((width, width * picture.height // picture.width), Image.LANCZOS)
            files[f"{number} {radius} {width}"] = encode(picture, quality=95)
        found = signals(files)
        sharp, soft, blurred = ([row["sharpness"] for row in list(found.values())[at::3]] for at in range(3))
        assert max(sharp) < 1.3 * min(sharp)
        assert min(sharp) > 3 * max(soft)
        assert min(soft) > max(blurred)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_flat_and_thin_pictures(format):
    sizes = [(1, 1), (1, 5000), (5000, 1), (2, 2), (3, 3), (640, 480)]
    files = {f"{size} {grey}": encode(Image.new("L", size, grey), format) for size in sizes for grey in (0, 51, 255)}
    for name, row in signals(files).items():
        grey = int(name.split()[-1])
        assert row == {"error": None, "phash": -(2**63) if grey else 0, "sharpness": 0, "brightness": grey / 255}, name


@every_engine
def test_bad_images_give_a_reason_and_nulls(query):
    large = encode(photo(800, 600))
    files = BAD | {
        "cut and closed": first(0.5, GOOD) + b"\xff\xd9",
        "large, cut and closed": first(0.99, large) + b"\xff\xd9",
        "large and cut": first(0.99, large),
        "jpeg bomb": patch(GOOD, START_OF_FRAME, 5, (60_000).to_bytes(2) * 2),
        "png bomb": raw_png(60_000, 60_000, 8, 2, [b""]),
    }
    found = signals(files | {"null": None}, query)
    assert found.pop("null") == {"error": None, "phash": None, "sharpness": None, "brightness": None}
    reasons = {name: row.pop("error") for name, row in found.items()}
    assert all(reasons.values()), reasons
    assert all(value is None for row in found.values() for value in row.values())
    assert reasons["zero bytes"] == "it is empty"
    assert "<!DOCTYPE html>" in reasons["html"]
    assert "truncated" in reasons["half a jpeg"]
    assert "60000 x 60000 is over the limit" in reasons["jpeg bomb"] == reasons["png bomb"]


@pytest.mark.parametrize("size", [(320, 240), (480, 272), (1800, 272)], ids=str)
def test_there_is_an_error_exactly_where_a_loader_fails(size):
    rng, picture, files = random.Random(1), photo(*size), {}
    sources = [encode(picture), encode(picture, optimize=True, subsampling=0), encode(picture, restart_marker_rows=2)]
    for number in range(300):
        data = bytearray(sources[number % 3])
        at = rng.randrange(700 if number % 2 else len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 5])] = rng.choice([rng.randbytes(1), b"\xff", b"\0", b""])
        files[str(number)] = bytes(data)
    refused = {name for name, row in signals(files).items() if row["error"]}
    loader = fs.Loader(
        "SELECT basename, image FROM 'data'", decode={"image": fs.Image()}, on_error="skip", output="numpy"
    )
    loaded = {name for batch in loader for name in batch.get("basename", [])}
    assert refused == files.keys() - loaded
    assert 30 < len(refused) < 270


def test_conformance_suites_pass_where_they_load(sample_files):
    paths = [path for folder in ("jpeg", "pngsuite", "formats") for path in (sample_files / folder).rglob("*.*")]
    files = {str(number): path.read_bytes() for number, path in enumerate(paths)}
    passed = {name for name, row in signals(files).items() if row["error"] is None}
    loader = fs.Loader(
        "SELECT basename, image FROM 'data'", decode={"image": fs.Image()}, on_error="skip", output="numpy"
    )
    assert passed == {name for batch in loader for name in batch.get("basename", [])}


def test_a_hash_keeps_its_bits_through_a_layer_and_pandas():
    hashes = applied(ENGINES["ferrosql"], "image_phash(image)", {"good": GOOD, "bad": b""})
    fs.write("SELECT sample_id, basename, image_phash(image) AS phash FROM 'data'", "data", layer="hashes")
    assert hashes["good"] != int(float(hashes["good"]))
    assert int(fs.sql("SELECT phash FROM 'data'").to_pandas()["phash"][0]) == hashes["good"]
    for query in ENGINES.values():
        assert query("SELECT phash FROM read_ferroload('data') ORDER BY sample_id")[0].to_pylist() == [
            hashes["good"],
            None,
        ]
