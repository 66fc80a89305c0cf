"""What a blob holds, by its first bytes."""

import re
from typing import Literal, NamedTuple

Kind = Literal["image", "audio", "video", "bytes"]

SIGNATURE_BYTES = 256


class Format(NamedTuple):
    kind: Kind
    extension: str
    mime: str = "application/octet-stream"


# No blob reaches a browser under any other type, so none can be taken for HTML or SVG, which run scripts.
_FORMATS = [
    (rb"\xff\xd8\xff", Format("image", "jpg", "image/jpeg")),
    (rb"\x89PNG", Format("image", "png", "image/png")),
    (rb"GIF8[79]a", Format("image", "gif", "image/gif")),
    (rb"RIFF....WEBP", Format("image", "webp", "image/webp")),
    (rb"BM.{13}\0\0\0", Format("image", "bmp", "image/bmp")),
    (rb"II[*+]\0|MM\0[*+]", Format("image", "tiff")),
    (rb"\x93NUMPY.*'\|u1'.*\(\d+, \d+, 3\)", Format("image", "npy")),
    (rb"\x93NUMPY", Format("bytes", "npy")),
    (rb"....ftypavi[fs]", Format("image", "avif", "image/avif")),
    (rb"....ftyp(hei[cx]|mif1)", Format("image", "heic")),
    (rb"(RIFF|RF64)....WAVE", Format("audio", "wav", "audio/wav")),
    (rb"FORM....AIF[FC]", Format("audio", "aiff", "audio/aiff")),
    (rb"fLaC", Format("audio", "flac", "audio/flac")),
    (rb"OggS.*\x80theora", Format("video", "ogv", "video/ogg")),
    (rb"OggS", Format("audio", "ogg", "audio/ogg")),
    (rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", Format("audio", "mp3", "audio/mpeg")),
    (rb"\xff[\xf0\xf1\xf8\xf9]", Format("audio", "aac", "audio/aac")),
    (rb"....ftypM4[AB] ", Format("audio", "m4a", "audio/mp4")),
    (rb"....(ftyp|moov|mdat|wide)", Format("video", "mp4", "video/mp4")),
    (rb"\x1aE\xdf\xa3.{,40}webm", Format("video", "webm", "video/webm")),
    (rb"\x1aE\xdf\xa3", Format("video", "mkv", "video/webm")),
    (rb"RIFF....AVI ", Format("video", "avi", "video/x-msvideo")),
]
UNKNOWN = Format("bytes", "bin")


def format_of(start: bytes) -> Format:
    start = start[:SIGNATURE_BYTES]
    return next((found for signature, found in _FORMATS if re.match(signature, start, re.DOTALL)), UNKNOWN)
