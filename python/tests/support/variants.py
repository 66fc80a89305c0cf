"""One picture in every encoding that a real collection turns up."""

import numpy as np
from PIL import Image

from support.pictures import encode, patch, photo, raw_png

START_OF_FRAME = b"\xff\xc0"
ORIENTATION = 0x0112


def encodings():
    picture = photo(192, 128)
    translucent = picture.copy()
    translucent.putalpha(photo(192, 128, seed=1).convert("L"))
    cmyk = Image.merge("CMYK", [*picture.split(), photo(192, 128, seed=2).convert("L")])
    deep = (np.asarray(picture).astype(np.uint16) * 256 + 77).astype(">u2")
    return {
        "jpeg 4:4:4": encode(picture, subsampling=0),
        "jpeg 4:2:2": encode(picture, subsampling=1),
        "jpeg 4:2:0": encode(picture, subsampling=2),
        # Pillow writes none of these three; relabelling a file scrambles the picture but keeps it valid.
        "jpeg 4:4:0": patch(encode(picture, subsampling=1), START_OF_FRAME, 11, b"\x12"),
        "jpeg 4:1:1": patch(encode(picture, subsampling=2), START_OF_FRAME, 11, b"\x41"),
        "jpeg ycck": patch(encode(cmyk), b"Adobe", 11, b"\x02"),
        "jpeg cmyk": encode(cmyk),
        "jpeg grey": encode(picture.convert("L")),
        "jpeg rgb": encode(picture, keep_rgb=True),
        "jpeg progressive": encode(picture, progressive=True),
        "jpeg restarts": encode(picture, restart_marker_blocks=3),
        "png": encode(picture, "PNG"),
        "png alpha": encode(translucent, "PNG"),
        "png grey": encode(picture.convert("L"), "PNG"),
        "png grey alpha": encode(translucent.convert("LA"), "PNG"),
        "png 1-bit": encode(picture.convert("1", dither=Image.Dither.NONE), "PNG"),
        "png palette": encode(picture.quantize(16), "PNG", bits=4),
        "png palette transparent": encode(picture.quantize(64), "PNG", transparency=bytes(range(0, 256, 4))),
        "png 16-bit grey": raw_png(192, 128, 16, 0, [row[:, 0].tobytes() for row in deep]),
        "png 16-bit": raw_png(192, 128, 16, 2, [row.tobytes() for row in deep]),
        "webp": encode(picture, "WEBP"),
        "webp lossless alpha": encode(translucent, "WEBP", lossless=True, exact=True),
        "gif": encode(picture, "GIF"),
        "gif animated": encode(picture, "GIF", save_all=True, append_images=[photo(192, 128, seed=3)]),
        "bmp": encode(picture, "BMP"),
        "bmp palette": encode(picture.quantize(200), "BMP"),
        "tiff": encode(picture, "TIFF"),
        "tiff lzw": encode(picture, "TIFF", compression="tiff_lzw"),
    }


def orientations(width, height, format="JPEG"):
    picture, files = photo(width, height), {}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        files[f"orientation {orientation}"] = encode(picture, format, exif=exif)
    return files
