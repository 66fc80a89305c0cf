"""Each option of `fs.Image`, against Pillow and torchvision."""

import numpy as np
import pytest
import torch
from torchvision.transforms import RandomResizedCrop

import ferrosql as fs
from support.decoding import assert_close, assert_matches_reference, decode, decode_beside_reference
from support.pictures import encode, photo, shift, upright

SIZES = [(500, 375), (333, 500), (224, 224), (641, 427), (97, 61), (1000, 230)]


@pytest.fixture(scope="module")
def photos():
    kinds = {"444": {"subsampling": 0}, "420": {"subsampling": 2}, "png": {"format": "PNG", "compress_level": 1}}
    return {
        f"{width}x{height} {kind}": encode(photo(width, height, seed), **options)
        for seed, (width, height) in enumerate(SIZES)
        for kind, options in kinds.items()
    }


@pytest.fixture(scope="module")
def large_photos():
    """Sizes that are no multiple of a JPEG block, and reach each DCT scale."""
    sizes = [(4001, 3003), (2047, 2731), (1803, 1201), (1027, 771)]
    return {f"{width}x{height}": encode(photo(width, height, width), quality=90) for width, height in sizes}


def copies(data, count):
    return {f"copy {i}": data for i in range(count)}


@pytest.mark.parametrize(
    "options",
    [
        {"size": 224},
        {"size": (96, 160)},
        {"size": 224, "flip": True},
        {"size": 224, "interpolation": "bicubic"},
        {"size": 224, "interpolation": "nearest"},
        {"size": 224, "mode": "L"},
        {"size": 224, "mode": "RGBA"},
        {"size": 224, "crop": "center"},
        {"size": 224, "crop": "center", "resize": 256},
        {"size": (96, 160), "crop": "center", "resize": 200},
        {"size": 224, "crop": "center", "resize": 232, "interpolation": "bicubic"},
        {"size": 224, "crop": "random"},
        {"size": 224, "crop": "random", "flip": True},
        {"size": (96, 160), "crop": "random", "mode": "L"},
        {"size": 64, "crop": "random", "scale": (0.01, 0.05), "interpolation": "bicubic"},
    ],
    ids=str,
)
def test_pixels(photos, options):
    assert_matches_reference(photos, **options)


@pytest.mark.parametrize("crop", [None, "center", "random"])
def test_large_photos_match_and_do_not_shift(large_photos, crop):
    count = 3 if crop == "random" else 1
    files = {f"{name} {i}": data for name, data in large_photos.items() for i in range(count)}
    pairs = decode_beside_reference(files, size=224, crop=crop)
    assert_close(pairs)
    shifts = {name: shift(*pair) for name, pair in pairs.items()}
    assert {name: offset for name, offset in shifts.items() if np.abs(offset).max() > 0.1} == {}


def test_shrinking_is_antialiased():
    stripes = photo(601, 601).convert("L")
    stripes.frombytes(bytes([0, 255]) * (601 * 601 // 2 + 1))
    for pixels in decode({"png": encode(stripes, "PNG"), "jpeg": encode(stripes, quality=95)}, size=50)["image"]:
        assert np.abs(pixels - 127.5).max() < 5


def test_without_a_size_equal_shapes_stack_and_others_make_a_list():
    small, large = (encode(photo(*size), "PNG") for size in ((5, 4), (7, 6)))
    stacked = decode({"a": small, "b": small})["image"]
    assert (stacked.shape, stacked.dtype) == ((2, 3, 4, 5), np.uint8)
    ragged = decode({"a": small, "b": large})["image"]
    assert isinstance(ragged, list)
    for pixels, data in zip(ragged, (small, large), strict=True):
        np.testing.assert_array_equal(pixels.transpose(1, 2, 0), upright(data))


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_layouts_hold_the_same_pixels(photos, mode):
    options = {"size": (33, 47), "mode": mode, "crop": "random", "flip": True}
    chw, hwc = (decode(photos, layout=layout, **options)["image"] for layout in ("chw", "hwc"))
    assert chw.shape == (len(photos), len(mode), 33, 47)
    np.testing.assert_array_equal(chw.transpose(0, 2, 3, 1), hwc)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize(
    ("mode", "mean", "std"), [("RGB", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ("L", [0.5], [0.25])]
)
def test_mean_and_std_apply_to_values_from_0_to_1(photos, layout, mode, mean, std):
    options = {"size": (33, 47), "mode": mode, "flip": True}
    expected = (decode(photos, layout="hwc", **options)["image"] / 255 - mean) / std
    actual = decode(photos, layout=layout, mean=mean, std=std, **options)["image"]
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual if layout == "hwc" else actual.transpose(0, 2, 3, 1), expected, atol=1e-5)


def test_boxes_are_reported_only_on_request():
    files = {"wide": encode(photo(200, 100))}
    assert list(decode(files, size=50)) == ["basename", "image"]
    for crop, box in ((None, [0, 0, 100, 200]), ("center", [0, 50, 100, 100])):
        batch = decode(files, size=50, crop=crop, return_box=True)
        np.testing.assert_array_equal(batch["image_box"], np.float32([box]), strict=True)
        np.testing.assert_array_equal(batch["image_flipped"], np.array([False]), strict=True)


def test_half_the_images_are_flipped():
    flipped = decode(copies(encode(photo(8, 8)), 1000), size=4, flip=True, return_box=True)["image_flipped"]
    assert 0.43 < flipped.mean() < 0.57


@pytest.mark.parametrize(
    ("width", "height", "options"),
    [(120, 90, {}), (90, 120, {"scale": (0.2, 0.4), "ratio": (0.5, 3.0)}), (400, 8, {"scale": (0.9, 1.0)})],
    ids=["default", "scale and ratio", "no attempt fits"],
)
def test_random_boxes_are_distributed_like_torchvision(width, height, options):
    picture = photo(width, height)
    ours = decode(copies(encode(picture), 2000), size=4, crop="random", return_box=True, **options)["image_box"]
    transform = RandomResizedCrop(4, **options)
    torch.manual_seed(0)
    theirs = np.array([transform.get_params(picture, transform.scale, transform.ratio) for _ in range(2000)])
    assert ours.min() >= 0
    assert (ours[:, :2] + ours[:, 2:] <= (height, width)).all()
    deciles = [np.quantile(boxes, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0) for boxes in (ours, theirs)]
    np.testing.assert_allclose(*deciles, atol=4)


@pytest.mark.parametrize("crop", [None, "center", "random"])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_degenerate_shapes_give_the_requested_size(crop, format):
    colour = (200, 100, 50)
    files = {}
    for size in ((1, 1), (1, 5000), (5000, 1), (2, 3)):
        picture = photo(*size)
        picture.paste(colour, (0, 0, *size))
        files[str(size)] = encode(picture, format, quality=95)
    pixels = decode(files, size=32, crop=crop, flip=True, layout="hwc")["image"]
    assert pixels.shape == (4, 32, 32, 3)
    assert np.abs(pixels - np.array(colour)).max() <= 3


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": (8, -1)},
        {"size": (8, 8, 8)},
        {"crop": "random"},
        {"crop": "diagonal", "size": 8},
        {"mode": "CMYK"},
        {"layout": "whc"},
        {"interpolation": "magic"},
        {"mean": (0.5, 0.5), "std": (1, 1)},
        {"std": (1, 0, 1), "mean": (0, 0, 0)},
        {"scale": (0.9, 0.1), "crop": "random", "size": 8},
        {"ratio": (0, 1), "crop": "random", "size": 8},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(fs.ArgumentError, match=next(iter(options))):
        decode({"good": encode(photo(8, 8))}, **options)
