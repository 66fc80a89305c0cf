"""Masks, stored pixels, arrays, text and JSON."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image

import ferrosql as fs
from support.datasets import write
from support.pictures import difference, encode, photo, raw_png
from support.queries import measure


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def decoded(blobs, decoder, **options):
    (batch,) = fs.Loader(pa.table({"x": blobs}), len(blobs), decode={"x": decoder}, output="numpy", **options)
    return batch["x"]


def paletted(classes):
    picture = Image.fromarray(classes.astype(np.uint8), "P")
    picture.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return picture


CLASSES = np.random.default_rng(0).integers(0, 4, (5, 7))
MASKS = {
    "palette": encode(paletted(CLASSES), "PNG"),
    "palette of 2 bits": encode(paletted(CLASSES), "PNG", bits=2, transparency=0),
    "grey": encode(Image.fromarray(CLASSES.astype(np.uint8)), "PNG"),
    "grey of 2 bits": raw_png(7, 5, 2, 0, [np.packbits(row[:, None] >> [1, 0] & 1).tobytes() for row in CLASSES]),
    "grey of 16 bits": encode(Image.fromarray(CLASSES.astype(np.uint16)), "PNG"),
    "grey as RGB": encode(Image.fromarray(CLASSES.astype(np.uint8)).convert("RGB"), "PNG"),
    "GIF": encode(paletted(CLASSES), "GIF", optimize=False),
    "BMP": encode(paletted(CLASSES), "BMP"),
    "TIFF of 16 bits": encode(Image.fromarray(CLASSES.astype(np.uint16)), "TIFF"),
    "npy": npy(CLASSES.astype(np.uint8)),
}


def test_a_mask_in_a_bmp_of_one_bit():
    mask = encode(Image.fromarray(CLASSES > 1), "BMP")
    np.testing.assert_array_equal(decoded([mask], fs.Image(mode="index"))[0], CLASSES > 1)


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_keeps_its_class_numbers(kind):
    np.testing.assert_array_equal(decoded([MASKS[kind]], fs.Image(mode="index"))[0], CLASSES, strict=True)
    np.testing.assert_array_equal(
        decoded([MASKS[kind]], fs.Image((10, 21), mode="index"))[0], np.kron(CLASSES, np.ones((2, 3)))
    )


def test_class_numbers_above_a_byte_survive_and_colours_are_refused():
    wide = encode(Image.fromarray((CLASSES * 9000).astype(np.uint16)), "PNG")
    assert set(decoded([wide], fs.Image(16, mode="index")).flat) == {0, 9000, 18000, 27000}
    for kind in ("PNG", "JPEG"):
        with pytest.raises(fs.DecodeError, match="palette or grey"):
            decoded([encode(photo(8, 8), kind)], fs.Image(mode="index"))


@pytest.mark.parametrize("crop", [None, "center", "random"])
@pytest.mark.parametrize("shrunk", [1, 2])
def test_a_segmentation_batch_needs_no_transform(crop, shrunk):
    """The photo shows its classes as levels of grey, so its pixels tell what the mask must be."""
    blocks = [np.random.default_rng(seed).integers(0, 5, (3, 4)) for seed in range(24)]
    images = [Image.fromarray(np.kron(block * 50, np.ones((60, 60))).astype(np.uint8)) for block in blocks]
    masks = [paletted(np.kron(block, np.ones((60 // shrunk, 60 // shrunk)))) for block in blocks]
    table = pa.table(
        {"a_mask": [encode(mask, "PNG") for mask in masks], "image": [encode(i, quality=95) for i in images]}
    )
    decode = {"image": fs.Image(96, crop, flip=True, return_box=True), "a_mask": fs.Image(mode="index", like="image")}
    (batch,) = fs.Loader(table, 24, decode=decode)
    assert 0 < batch["image_flipped"].sum() < 24
    assert ((batch["image"][:, 0] / 50).round() == batch["a_mask"]).float().mean((1, 2)).min() > 0.92
    assert torch.nn.functional.cross_entropy(torch.zeros(24, 5, 96, 96), batch["a_mask"]).isfinite()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fs.Image(8, "random", like="image"), "give neither"),
        (lambda: fs.Image(mode="index", interpolation="bilinear"), "interpolation"),
        (lambda: fs.Image(mode="index", mean=0, std=1), "do not apply"),
        (lambda: decoded([b""], fs.Image(like="image")), "must name an Image"),
        (lambda: decoded([b""], fs.Image(like="x")), "has no like"),
        (lambda: decoded([b""], fs.Array), "decode must map"),
    ],
)
def test_bad_decoders(make, message):
    with pytest.raises(fs.ArgumentError, match=message):
        make()


CROPS = [
    {},
    {"size": 64},
    {"size": 48, "crop": "center", "resize": 100, "interpolation": "bicubic"},
    {"size": (30, 50), "crop": "random", "flip": True, "mode": "L"},
    {"size": 64, "crop": "random", "flip": True, "mean": 0.5, "std": 0.2, "layout": "hwc"},
]


@pytest.mark.parametrize("options", CROPS, ids=str)
def test_stored_pixels_give_exactly_what_a_lossless_file_gives(options):
    sizes = [(200, 150), (90, 260), (1, 1), (1, 700), (130, 130)]
    pictures = [photo(*size).convert(mode) for size in sizes for mode in ("RGB", "L", "RGBA")]
    rows = [{"png": encode(picture, "PNG"), "pixels": npy(np.asarray(picture))} for picture in pictures]
    write(
        "data", [row | {"mixed": row["png" if i % 3 else "pixels"]} for i, row in enumerate(rows)], [*rows[0], "mixed"]
    )

    def load(column):
        (batch,) = fs.Loader(f"SELECT {column} AS x FROM 'data'", 15, decode={"x": fs.Image(**options)}, output="numpy")
        return [(pixels.shape, pixels.tobytes()) for pixels in batch["x"]]

    assert load("pixels") == load("mixed") == load("png")


def test_only_the_rows_of_the_crop_are_read():
    write("data", [{"image": npy(np.asarray(photo(200, 150)))}] * 30)
    loader = fs.Loader("SELECT image FROM 'data'", 30, decode={"image": fs.Image(32, "random", return_box=True)})
    with measure() as read:
        (batch,) = loader
    needed = 30 * 128 + int(batch["image_box"][:, 2].sum()) * 200 * 3
    assert (read.blobs, read.blob_bytes, read.requests, read.bytes) == (30, needed, 60, needed + 30 * 512)


def test_a_part_of_a_member_is_read_only_behind_the_right_header():
    write("data", [{"image": npy(np.asarray(photo(200, 150)))}])
    with open("data/shards/shard-00000.tar", "r+b") as shard:
        shard.write(b"x")
    with pytest.raises(fs.CorruptError, match="sample 0"):
        list(fs.Loader("SELECT image FROM 'data'", decode={"image": fs.Image(32, "random")}))


@pytest.mark.parametrize(
    ("blob", "message"),
    [
        (npy(np.zeros((200, 200, 3), np.uint8))[:-1], "truncated"),
        (npy(np.zeros((90, 90, 3), np.float32)), "must be uint8"),
        (npy(np.zeros((3, 90, 90), np.uint8)), "channels last"),
        (npy(np.zeros((0, 9, 3), np.uint8)), "no pixels"),
    ],
    ids=range(4),
)
def test_arrays_that_are_no_images(blob, message):
    write("data", [{"image": blob}])
    with pytest.raises(fs.DecodeError, match=f"s0.*{message}"):
        list(fs.Loader("SELECT image FROM 'data'", decode={"image": fs.Image(8, "center")}))


def test_pixels_decoded_once_and_stored_as_a_layer():
    fs.write(pa.table({"image": [encode(photo(400, 300, seed), quality=95) for seed in range(6)]}), "data")
    fs.write("SELECT sample_id, basename, image_tensor(image, 200) AS pixels FROM 'data'", "data", layer="decoded")
    decode = {"image": fs.Image(48, "random", flip=True), "pixels": fs.Image(like="image")}
    (batch,) = fs.Loader("SELECT image, pixels FROM 'data'", 6, decode=decode, output="numpy")
    assert difference(batch["pixels"], batch["image"]) < 3


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "<i8", "u8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays(dtype, order):
    arrays = [np.asarray(np.arange(start, start + 24).reshape(2, 3, 4) % 7, dtype, order) for start in (0, 3)]
    expected = np.ascontiguousarray(np.stack(arrays), np.dtype(dtype).newbyteorder("="))
    np.testing.assert_array_equal(decoded(list(map(npy, arrays)), fs.Array()), expected, strict=True)


def test_arrays_that_differ_make_a_list_or_are_padded():
    blobs = [npy(np.ones((length, 2), np.float32)) for length in (2, 0, 1)]
    assert [array.shape for array in decoded(blobs, fs.Array())] == [(2, 2), (0, 2), (1, 2)]
    assert decoded(blobs, fs.Array(), pad={"x": -1})[:, :, 0].tolist() == [[1, 1], [-1, -1], [1, -1]]
    assert decoded([npy(np.int8(3)), npy(np.int8(4))], fs.Array()).tolist() == [3, 4]
    with pytest.raises(fs.ArgumentError, match="cannot pad column 'x'"):
        decoded([*blobs, npy(np.ones((1, 3), np.float32))], fs.Array(), pad={"x": 0})


@pytest.mark.parametrize(
    ("decoder", "blob", "message"),
    [
        (fs.Array(), npy(np.array([{}])), "pickled"),
        (fs.Array(), npy(np.ones(2, complex)), "complex"),
        (fs.Array(), b"PK", "not a .npy"),
        (fs.Text(), b"caf\xe9", "not UTF-8"),
        (fs.Json(), b'{"a": ', "not JSON"),
    ],
    ids=range(5),
)
def test_blobs_of_another_kind_name_their_sample(decoder, blob, message):
    write("data", [{"image": blob}])
    with pytest.raises(fs.DecodeError, match=f"s0.*{message}"):
        list(fs.Loader("SELECT image FROM 'data'", decode={"image": decoder}))


def test_json_is_what_python_reads():
    values = [{"a": [1, 0.1, None], "big": 2**70}, "é", None]
    assert decoded([json.dumps(value) for value in values] + [None], fs.Json()) == [*values, None]
    with pytest.raises(fs.DecodeError, match="column 'x'"):
        decoded(["[" * 200_000 + "]" * 200_000], fs.Json())


def test_several_modalities_from_a_union_of_datasets():
    def row(i):
        blobs = {"image": encode(photo(8, 8, i), "PNG"), "depth": npy(np.full(3, i)), "boxes": b"[%d]" % i}
        return blobs | {"caption": f"\ufeffnº {i}".encode() if i else None, "raw": b"%d" % i, "n": i}

    for name, numbers in (("a", range(3)), ("b", range(3, 7))):
        write(name, map(row, numbers), ["image", "depth", "boxes", "caption", "raw"])
    decode = {"image": fs.Image(layout="hwc"), "depth": fs.Array(), "boxes": fs.Json(), "caption": fs.Text()}
    with measure() as read:
        loader = fs.Loader(
            "FROM 'a' UNION ALL FROM 'b'", 7, fill={"caption_len": 0}, shuffle=True, decode=decode, output="numpy"
        )
    (batch,) = loader
    numbers = batch["n"].tolist()
    assert (sorted(numbers), read.blobs) == (list(range(7)), 0)
    np.testing.assert_array_equal(batch["image"], np.stack([photo(8, 8, i) for i in numbers]))
    assert (batch["depth"].tolist(), batch["boxes"]) == ([[i] * 3 for i in numbers], [[i] for i in numbers])
    assert batch["caption"] == [f"nº {i}" if i else None for i in numbers]
    assert batch["raw"] == [b"%d" % i for i in numbers]
