"""Made-up photos, and what Pillow and torchvision make of an image."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as tv


def photo(width, height, seed=0):
    """Colour at several scales, with hard edges: enough like a photo that a shift or a bad filter shows."""
    rng = np.random.default_rng(seed)

    def clouds(cells):
        return Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)).resize((width, height), Image.BICUBIC)

    picture = Image.blend(clouds(4), clouds(40), 0.35)
    draw = ImageDraw.Draw(picture)
    for shape in (draw.ellipse, draw.rectangle) * 4:
        left, top = rng.random(2) * (width, height)
        shape((left, top, left + width / 6, top + height / 6), fill=tuple(rng.integers(0, 256, 3).tolist()))
    return picture


def encode(picture, format="JPEG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def raw_png(width, height, depth, colour_type, scanlines):
    """For the PNG files that Pillow will not write."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + line for line in scanlines), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def patch(data, marker, offset, replacement):
    """Overwrites the bytes that lie `offset` after the start of `marker`."""
    at = data.index(marker) + offset
    return data[:at] + replacement + data[at + len(replacement) :]


def upright(data, mode="RGB"):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if picture.mode.startswith("I"):
        # Pillow would clip 16-bit grey.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if "transparency" in picture.info:
        picture = picture.convert("RGBA")
    return picture.convert(mode)


def reference(data, box, flipped, size=None, crop=None, resize=None, interpolation="bilinear", mode="RGB", **_):
    """The pixels that `fs.Image` should give with these options, having chosen this box and flip."""
    picture, method = upright(data, mode), InterpolationMode(interpolation)
    shape = [size, size] if isinstance(size, int) else size
    if crop == "random":
        picture = tv.resized_crop(picture, *(round(float(value)) for value in box), shape, method)
    elif crop == "center":
        picture = tv.center_crop(tv.resize(picture, resize or size, method), shape)
    elif size:
        picture = tv.resize(picture, shape, method)
    return np.atleast_3d(np.asarray(tv.hflip(picture) if flipped else picture))


def difference(actual, expected):
    assert actual.shape == expected.shape
    return float(np.abs(actual.astype(np.int16) - expected).mean())


def shift(actual, expected):
    """How many pixels down and across one picture lies from the other, by least squares on its gradients."""
    actual, expected = (pixels.mean(axis=2)[2:-2, 2:-2] for pixels in (actual, expected))
    gradients = np.stack([gradient.ravel() for gradient in np.gradient((actual + expected) / 2)], axis=1)
    return np.linalg.lstsq(gradients, (expected - actual).ravel(), rcond=None)[0]
