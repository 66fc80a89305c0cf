"""`image_info`, `image_resize` and `npy_values`."""

import io

import numpy as np
import pytest
from PIL import Image

import ferrosql as fs
from support.bad_images import BAD, GOOD
from support.engines import ENGINES, applied, every_engine
from support.pictures import difference, encode, patch, photo, raw_png, upright
from support.variants import START_OF_FRAME, encodings, orientations

own = ENGINES["ferrosql"]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@every_engine
def test_info_of_every_format(query):
    files = encodings()
    for name, info in applied(query, "image_info(image)", files).items():
        picture = Image.open(io.BytesIO(files[name]))
        channels = 3 + picture.has_transparency_data if picture.mode == "P" else len(picture.getbands())
        assert info == {"format": name.split()[0], "width": 192, "height": 128, "channels": channels}, name


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_info_gives_the_upright_size(format):
    found = applied(own, "image_info(image)", orientations(60, 40, format))
    assert [(info["width"], info["height"]) for info in found.values()] == [(60, 40)] * 4 + [(40, 60)] * 4


def test_info_agrees_with_the_decoder_on_real_files(sample_files):
    folders = ["jpeg", "pngsuite", "formats", "exif-orientation", "coco"]
    paths = [path for folder in folders for path in (sample_files / folder).rglob("*.*")]
    infos = applied(own, "image_info(image)", {str(number): path.read_bytes() for number, path in enumerate(paths)})
    decoded = own("SELECT basename, image_tensor(image, 9999) AS pixels FROM 'data' WHERE image_error(image) IS NULL")
    assert len(decoded) > 200
    for row in decoded.to_pylist():
        info, path = infos[row["basename"]], paths[int(row["basename"])]
        assert info and (info["height"], info["width"]) == np.load(io.BytesIO(row["pixels"])).shape[:2], path


@every_engine
def test_info_is_null_without_a_whole_header(query):
    files = BAD | {"null": None, "text": b"BMW and RIFF", "floats": npy(np.zeros((4, 4)))}
    found = {name for name, info in applied(query, "image_info(image)", files).items() if info}
    assert found == {name for name in BAD if name.startswith(("half", "most"))}


def test_info_tells_the_size_of_a_bomb_and_of_stored_pixels():
    files = {
        "jpeg": patch(GOOD, START_OF_FRAME, 5, (60_000).to_bytes(2) * 2),
        "png": raw_png(60_000, 60_000, 8, 2, [b""]),
        "npy": npy(np.zeros((5, 7, 3), np.uint8)),
    }
    areas = applied(own, "image_info(image).width * (image_info(image)).HEIGHT", files)
    assert areas == {"jpeg": 60_000**2, "png": 60_000**2, "npy": 35}


@every_engine
def test_resize_keeps_the_picture_and_its_alpha(query):
    files = encodings() | orientations(192, 128)
    for name, data in applied(query, "image_resize(image, 96)", files).items():
        result, source = Image.open(io.BytesIO(data)), upright(files[name], "RGBA")
        is_lossy = name.startswith(("jpeg", "orientation")) or name == "webp"
        assert (result.format, result.size) == ("JPEG" if is_lossy else "PNG", source.reduce(2).size), name
        expected = np.dstack([band.resize(result.size, Image.BICUBIC) for band in source.split()])
        assert difference(np.asarray(result.convert("RGBA")), expected) < (10 if is_lossy else 1), name


def test_resize_leaves_a_web_image_that_fits_as_it_is():
    files = {format: encode(photo(40, 30), format) for format in ("JPEG", "PNG", "WEBP", "BMP")}
    found = applied(own, "image_resize(image, 40)", files)
    assert np.array_equal(Image.open(io.BytesIO(found.pop("BMP")), formats=["PNG"]), photo(40, 30))
    assert found == {format: files[format] for format in found}


@pytest.mark.parametrize("side", [8, 1000])
@pytest.mark.parametrize("kind", ["html", "zero bytes", "most of a jpeg"])
def test_resize_refuses_a_bad_image(kind, side):
    with pytest.raises(fs.DecodeError, match=f"image_resize: cannot decode a blob of {len(BAD[kind])} bytes"):
        applied(own, f"image_resize(image, {side})", {"bad": BAD[kind]})


@every_engine
def test_npy_values_of_every_type_and_order(query):
    numbers = np.random.default_rng(0).normal(0, 40, (2, 3, 4))
    arrays = {
        f"{order}{code} {layout}": (abs(numbers) if "u" in code else numbers).astype(order + code, order=layout)
        for code in ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
        for order in "<>"
        for layout in "CF"
    }
    arrays |= {"scalar": np.float32(1.5), "empty": np.zeros((3, 0)), "infinite": np.array([np.inf, -np.inf])}
    found = applied(query, "npy_values(image)", {name: npy(array) for name, array in arrays.items()} | {"null": None})
    assert found == {name: array.astype(float).ravel().tolist() for name, array in arrays.items()} | {"null": None}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: GOOD, "not a .npy array"),
        (lambda: npy(np.zeros(9))[:-1], "truncated"),
        (lambda: npy(np.zeros(2, complex)), "complex"),
        (lambda: npy(np.array([{}])), "pickled"),
        (lambda: npy(np.zeros(2**24 + 1, np.uint8)), "over the limit"),
    ],
)
def test_npy_values_refuses_what_is_no_array_of_real_numbers(make, reason):
    with pytest.raises(fs.DecodeError, match=f"npy_values: .*{reason}"):
        applied(own, "npy_values(image)", {"bad": make()})
