"""Every encoding decodes, by its content, to what Pillow shows."""

import numpy as np
import pytest

from support.decoding import assert_matches_reference, decode
from support.pictures import encode, patch, photo, upright
from support.variants import encodings, orientations

GEOMETRIES = [
    {},
    {"size": 96},
    {"size": 96, "crop": "center"},
    {"size": 96, "crop": "random", "flip": True},
]


@pytest.fixture(scope="module")
def files():
    return encodings()


@pytest.mark.parametrize("options", [*GEOMETRIES, {"mode": "L"}, {"mode": "RGBA"}], ids=str)
def test_all_encodings_in_one_batch(files, options):
    assert_matches_reference(files, **options)


def test_lossless_encodings_are_exact(files):
    lossless = {name: data for name, data in files.items() if not name.startswith("jpeg") and name != "webp"}
    for (name, data), pixels in zip(lossless.items(), decode(lossless, layout="hwc")["image"], strict=True):
        # Rounding 16 bits and dropping the low byte differ by one.
        assert np.abs(pixels - np.asarray(upright(data), int)).max() <= ("16-bit" in name), name


@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
@pytest.mark.parametrize(
    ("width", "height", "format"), [(203, 131, "JPEG"), (1203, 811, "JPEG"), (203, 131, "PNG"), (203, 131, "WEBP")]
)
def test_all_eight_orientations_come_out_upright(width, height, format, options):
    assert_matches_reference(orientations(width, height, format), **options)


def test_boxes_are_in_upright_pixels():
    boxes = decode(orientations(60, 40), size=8, return_box=True)["image_box"]
    assert boxes.tolist() == [[0, 0, 40, 60]] * 4 + [[0, 0, 60, 40]] * 4


@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
def test_stray_bytes_and_broken_metadata_are_harmless(options):
    picture = photo(203, 131)
    clean = encode(picture)
    untidy = {
        "between segments": clean.replace(b"\xff\xdb", b"\x00\x01\x02\xff\xdb", 1),
        "fill bytes": clean.replace(b"\xff\xda", b"\xff\xff\xff\xda", 1),
        "before the end": clean[:-2] + b"\x01" * 20 + clean[-2:],
        "after the end": clean + b"trailing bytes" * 500,
        "a second picture": clean + encode(photo(16, 16, seed=1)),
        "exif that is not": encode(picture, exif=b"Exif\0\0garbage"),
        "exif that points nowhere": patch(orientations(203, 131)["orientation 1"], b"Exif\0\0", 10, b"\x7f" * 4),
    }
    expected = decode(dict.fromkeys(untidy, clean), **options)["image"]
    np.testing.assert_array_equal(decode(untidy, **options)["image"], expected)
