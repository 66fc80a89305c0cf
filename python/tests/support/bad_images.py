"""Files that are no whole image."""

from support.pictures import encode, patch, photo, raw_png
from support.variants import START_OF_FRAME

PICTURE = photo(320, 240)
GOOD = encode(PICTURE)


def first(fraction, data):
    return data[: int(len(data) * fraction)]


BAD = {
    "zero bytes": b"",
    "html": b"<!DOCTYPE html><html><body>404 Not Found</body></html>",
    "jpeg signature": GOOD[:3],
    "jpeg header": GOOD[:400],
    "half a jpeg": first(0.5, GOOD),
    "most of a jpeg": first(0.97, GOOD),
    "half a progressive jpeg": first(0.5, encode(PICTURE, progressive=True)),
    "half a jpeg with a whole thumbnail": first(0.6, encode(PICTURE, comment=encode(photo(8, 8)))),
    "half a png": first(0.5, encode(PICTURE, "PNG")),
    "half a webp": first(0.5, encode(PICTURE, "WEBP")),
    "half a gif": first(0.5, encode(PICTURE, "GIF")),
    "half a bmp": first(0.5, encode(PICTURE, "BMP")),
    "jpeg of no width": patch(GOOD, START_OF_FRAME, 7, b"\0\0"),
    "png of no width": raw_png(0, 1, 8, 0, [b""]),
}
