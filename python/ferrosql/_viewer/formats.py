"""What a blob holds, and the type under which a browser gets it."""

from typing import Literal, NamedTuple

from ferrosql import _native

Kind = Literal["image", "audio", "video", "bytes"]

_MEDIA_KINDS: tuple[Kind, ...] = ("image", "audio", "video")
SIGNATURE_BYTES = 1024
OPAQUE = "application/octet-stream"
# No blob reaches a browser under any other type, so none can be taken for HTML or SVG, which run scripts.
_TYPES = {
    "jpg": "image/jpeg",
    **{name: f"image/{name}" for name in ("png", "gif", "webp", "bmp", "avif")},
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    "opus": "audio/ogg",
    **{name: f"audio/{name}" for name in ("wav", "aiff", "flac", "ogg", "aac")},
    **dict.fromkeys(("mp4", "m4v", "mov", "3gp"), "video/mp4"),
    **dict.fromkeys(("webm", "mkv"), "video/webm"),
    "avi": "video/x-msvideo",
}


class Format(NamedTuple):
    kind: Kind
    extension: str
    mime: str


def kind_named(name: str) -> Kind:
    return next((kind for kind in _MEDIA_KINDS if kind == name.lower()), "bytes")


def format_of(start: bytes) -> Format:
    codec, extension = _native.sniff(start[:SIGNATURE_BYTES])
    return Format(kind_named(codec), extension, _TYPES.get(extension, OPAQUE))
