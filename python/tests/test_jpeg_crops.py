"""Only a crop's blocks reach the JPEG library, and later epochs remember where they lie. Neither may show."""

import numpy as np
import pytest
from PIL import Image

import ferrosql as fs
from support.datasets import write
from support.decoding import assert_matches_reference, decode
from support.pictures import encode, patch, photo

RANDOM = {"crop": "random", "flip": True}


def grainy(width, height, seed=0):
    """Grain makes long blocks, whose finest coefficients are worth leaving out."""
    grain = np.random.default_rng(seed).integers(-9, 10, (height, width, 3))
    return Image.fromarray(np.clip(np.asarray(photo(width, height, seed)) + grain, 0, 255).astype(np.uint8))


def with_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def kinds():
    picture = grainy(613, 459)
    files = {
        f"{subsampling} {name}": encode(picture, quality=96, subsampling=subsampling, **options)
        for subsampling in ("4:4:4", "4:2:2", "4:2:0")
        for name, options in {
            "plain": {},
            "optimised": {"optimize": True},
            "restarts": {"restart_marker_blocks": 13},
        }.items()
    }
    files |= {mode: encode(picture.convert(mode), quality=96) for mode in ("L", "CMYK")}
    return files | {f"turned {n}": encode(picture, quality=96, exif=with_orientation(n)) for n in range(2, 9)}


@pytest.mark.parametrize("size", [40, 100, 224])
@pytest.mark.parametrize("options", [{}, {"crop": "center", "resize": 300}, RANDOM], ids=["whole", "center", "random"])
def test_every_kind_of_plain_jpeg_matches_pillow(size, options):
    assert_matches_reference(kinds(), size=size, **options)


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
def test_a_crop_that_is_not_made_smaller_loses_nothing(interpolation):
    files = {"photo": encode(grainy(400, 400), quality=100, subsampling="4:4:4")}
    middle = decode(files, size=160, crop="center", resize=400, interpolation=interpolation)["image"]
    assert np.array_equal(middle, decode(files)["image"][..., 120:280, 120:280])


@pytest.mark.parametrize("size", [64, 300])
def test_later_epochs_give_the_pixels_of_a_loader_that_starts_there(size):
    write("data", [{"image": data} for data in kinds().values()])

    def loader():
        return fs.Loader("SELECT image FROM 'data'", 32, decode={"image": fs.Image(size, **RANDOM)}, output="numpy")

    seasoned = loader()
    for epoch in range(5):
        fresh = loader()
        fresh.set_epoch(epoch)
        assert np.array_equal(next(iter(seasoned))["image"], next(iter(fresh))["image"])


def test_the_sides_of_a_crop_are_the_librarys_with_unusual_sampling():
    # The same six blocks, as two for each component.
    data = patch(encode(grainy(613, 459), subsampling="4:2:0"), b"\xff\xc0", 11, b"\x21\0\2\x21\1\3\x12")
    data = patch(data, b"\xff\xda", 8, b"\0")
    # A comment after the scan leaves all of the file to the library.
    ours, theirs = (
        decode(dict.fromkeys("abcdefgh", file), size=224, crop="random", interpolation="nearest")["image"]
        for file in (data, data[:-2] + b"\xff\xfe\0\2\xff\xd9")
    )
    np.testing.assert_array_equal(ours, theirs)
