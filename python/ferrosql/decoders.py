"""How a loader turns blobs into tensors."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, TypeVar

import numpy as np

from ferrosql._checks import column_name, flag, one_of, whole_number
from ferrosql._native import MAX_PIXELS
from ferrosql.errors import ArgumentError

T = TypeVar("T")

_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4, "index": 1}
_DEFAULT_SCALE = (0.08, 1.0)
_DEFAULT_RATIO = (3 / 4, 4 / 3)


class Decoder:
    _kind: ClassVar[str]

    @property
    def _is_random(self) -> bool:
        return False

    def _follow(self, name: str, decode: Mapping[str, Decoder]) -> None:
        """Takes over what it shares with the column that it is like."""

    def _changed(self) -> dict[str, object]:
        defaults = vars(type(self)())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._changed().items())
        return f"{type(self).__name__}({', '.join(given)})"


class Array(Decoder):
    """Decodes `.npy` blobs of numbers. A batch is one tensor if their shapes and types agree, or else a list."""

    _kind = "array"


class Text(Decoder):
    """Decodes UTF-8 blobs into a list of `str`."""

    _kind = "text"


class Json(Decoder):
    """Parses JSON, from blobs or text, into a list of Python values."""

    _kind = "json"


class Image(Decoder):
    """Decodes JPEG, PNG, WebP, GIF, BMP and TIFF by content, upright by EXIF, with antialiased resizing.

    It also takes the pixels that `image_tensor` stores, and reads only the rows of the crop.

    Args:
        size: The output's side, or its height and width. Without it images keep their own size, and a batch is one
            tensor if they agree, or else a list.
        crop: None resizes the whole image. "center" resizes the short side and takes the middle. "random" is
            torchvision's `RandomResizedCrop`.
        flip: Mirrors half of the images.
        mode: "RGB", "L" (grey) or "RGBA". "index" gives a mask's class numbers, as int64 with no channel axis.
        mean, std: One number, or one per channel, for values from 0 to 1. With them the output is float32, not uint8.
        layout: "chw" or "hwc".
        resize: The short side before a centre crop. By default it just covers `size`.
        scale, ratio: Bounds on a random crop's share of the area, and on its width over its height.
        interpolation: "bilinear", "bicubic" or "nearest". The default is bilinear, and for "index" nearest.
        like: Another image column, whose crop and flip this one shares, and by default its size.
        return_box: Adds `<column>_box` (top, left, height and width in the upright image) and `<column>_flipped`.
    """

    _kind = "image"

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        crop: Literal["center", "random"] | None = None,
        *,
        flip: bool = False,
        mode: Literal["RGB", "L", "RGBA", "index"] = "RGB",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        layout: Literal["chw", "hwc"] = "chw",
        resize: int | None = None,
        scale: Sequence[float] = _DEFAULT_SCALE,
        ratio: Sequence[float] = _DEFAULT_RATIO,
        interpolation: Literal["bilinear", "bicubic", "nearest"] | None = None,
        like: str | None = None,
        return_box: bool = False,
    ) -> None:
        self.size = None if size is None else _height_and_width(size)
        self.crop = one_of("crop", crop, (None, "center", "random"))
        self.flip = flag("flip", flip)
        self.mode = one_of("mode", mode, tuple(_CHANNELS))
        self.mean = None if mean is None else _numbers("mean", mean, _CHANNELS[mode])
        self.std = None if std is None else _numbers("std", std, _CHANNELS[mode])
        self.layout = one_of("layout", layout, ("chw", "hwc"))
        self.resize = None if resize is None else whole_number("resize", resize, max(self.size or [1]), MAX_PIXELS)
        self.scale = _bounds("scale", scale)
        self.ratio = _bounds("ratio", ratio)
        filters = ("nearest",) if mode == "index" else ("bilinear", "bicubic", "nearest")
        self.interpolation = one_of("interpolation", filters[0] if interpolation is None else interpolation, filters)
        self.like = column_name("like", like)
        self.return_box = flag("return_box", return_box)

        if crop and size is None:
            raise ArgumentError(f"crop={crop!r} needs a size")
        if (mean is None) != (std is None):
            raise ArgumentError("give both mean and std, or neither; mean=0, std=1 gives values from 0 to 1")
        if mode == "index" and mean is not None:
            raise ArgumentError('mean and std do not apply to mode="index"')
        if like is not None and (crop or flip):
            raise ArgumentError(f"with like={like!r} the crop and the flip are that column's; give neither")
        if self.mean and max(self.mean) > 1:
            raise ArgumentError(f"mean is for values from 0 to 1, not {mean!r}; divide it and std by 255")
        if self.std and min(self.std) <= 0:
            raise ArgumentError(f"std must be above 0, not {std!r}")
        if resize is not None and crop != "center":
            raise ArgumentError('resize applies only to crop="center"')
        if (self.scale, self.ratio) != (_DEFAULT_SCALE, _DEFAULT_RATIO) and crop != "random":
            raise ArgumentError('scale and ratio apply only to crop="random"')

    @property
    def _is_random(self) -> bool:
        return self.flip or self.crop == "random"

    def _follow(self, name: str, decode: Mapping[str, Decoder]) -> None:
        if self.like is not None:
            leader = leader_of(name, self.like, decode, Image, "an Image")
            self.size, self.crop = self.size or leader.size, leader.crop


def leader_of(name: str, like: str, decode: Mapping[str, Decoder], kind: type[T], noun: str) -> T:
    leader = decode.get(like)
    if not isinstance(leader, kind) or vars(leader)["like"] is not None:
        raise ArgumentError(f"column '{name}' is like={like!r}, which must name {noun} in decode that has no like")
    return leader


def resolved(decode: Mapping[str, Decoder] | None) -> dict[str, Decoder]:
    """Checks a `decode` option, and gives each decoder what it takes over from the one that it is like."""
    decode = {} if decode is None else decode
    if not isinstance(decode, Mapping) or not all(
        isinstance(name, str) and isinstance(decoder, Decoder) for name, decoder in decode.items()
    ):
        raise ArgumentError('decode must map column names to decoders, such as {"image": fs.Image(224)}')
    decoders = {name: copy.copy(decoder) for name, decoder in decode.items()}
    for name, decoder in decoders.items():
        decoder._follow(name, decode)
    return decoders


def _height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    sides = size if isinstance(size, Sequence) and len(size) == 2 else (size, size)
    height, width = (whole_number("size (a side, or height and width)", side) for side in sides)
    if height * width > MAX_PIXELS:
        raise ArgumentError(f"size {height} x {width} is over the limit of {MAX_PIXELS} pixels")
    return height, width


def _numbers(option: str, value: float | Sequence[float], count: int) -> tuple[float, ...]:
    try:
        numbers = tuple(np.broadcast_to(np.asarray(value, dtype=float), count).tolist())
    except (TypeError, ValueError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ArgumentError(f"{option} must be one finite number or {count}, not {value!r}")
    return numbers


def _bounds(option: str, value: Sequence[float]) -> tuple[float, float]:
    low, high = _numbers(option, value, 2)
    if not 0 < low <= high:
        raise ArgumentError(f"{option} must be a lower and an upper bound above 0, not {value!r}")
    return low, high
