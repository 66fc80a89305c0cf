"""How a loader turns audio and video into tensors."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ferrosql._checks import column_name, flag, one_of, whole_number
from ferrosql._native import MAX_CLIP_PIXELS, MAX_SAMPLES, SAMPLE_RATES
from ferrosql.decoders import Decoder, Image, leader_of
from ferrosql.errors import ArgumentError

Window: TypeAlias = Literal["start", "center", "random"]

_MAX_FRAMES = 1 << 16


class Recording(Decoder):
    def __init__(self, seconds: float | None, window: Window, stream: int | None, like: str | None) -> None:
        is_number = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
        if seconds is not None and not (is_number and 0 < seconds < math.inf):
            raise ArgumentError(f"seconds must be a number above 0, not {seconds!r}")
        self.seconds = None if seconds is None else float(seconds)
        self.window = one_of("window", window, ("start", "center", "random"))
        self.stream = None if stream is None else whole_number("stream", stream, 0)
        self.like = column_name("like", like)
        if window != "start" and like is not None:
            raise ArgumentError(f"with like={like!r} the window is that column's; give none")
        if window != "start" and seconds is None:
            raise ArgumentError(f"window={window!r} needs seconds")

    @property
    def _is_random(self) -> bool:
        return self.window == "random"

    @property
    def _ffmpeg(self) -> str | None:
        """A library of PyAV's, which brings FFmpeg's along when it is loaded. None of PyAV's own code is run."""
        package = importlib.util.find_spec("av")
        folders = package and package.submodule_search_locations
        # From PyAV 19.2 on, all its modules are in one library.
        found = (importlib.machinery.PathFinder.find_spec(name, folders or []) for name in ("_bundle", "_core"))
        return next((library.origin for library in found if library), None)

    def _follow(self, name: str, decode: Mapping[str, Decoder]) -> None:
        if self.like is not None:
            leader = leader_of(name, self.like, decode, Recording, "an Audio or a Video")
            self.seconds, self.window = self.seconds or leader.seconds, leader.window


class Audio(Recording):
    """Decodes WAV, AIFF, FLAC, MP3, Ogg Vorbis, Opus and AAC by content, and the sound of a video, into float32.

    A batch is padded with zeros, to `seconds` or else to its longest row, and `<column>_length` holds the lengths.

    Args:
        sample_rate: The rate to resample to. Without it files keep their own, which `<column>_sample_rate` reports,
            and a batch that would mix rates is an error.
        seconds: Decodes only this much.
        mono: Takes the mean of the channels. Without it a row is channels by samples.
        window: Which part `seconds` takes: "start", "center" or "random".
        stream: Which audio stream, from 0. By default the file's default one, and of several such the finest.
        like: Another audio or video column, whose window this one shares, and by default its `seconds`.
    """

    _kind = "audio"

    def __init__(
        self,
        sample_rate: int | None = None,
        seconds: float | None = None,
        *,
        mono: bool = True,
        window: Window = "start",
        stream: int | None = None,
        like: str | None = None,
    ) -> None:
        self.sample_rate = None if sample_rate is None else whole_number("sample_rate", sample_rate, *SAMPLE_RATES)
        super().__init__(seconds, window, stream, like)
        self.mono = flag("mono", mono)
        if (self.seconds or 0) * (self.sample_rate or SAMPLE_RATES[0]) > MAX_SAMPLES:
            raise ArgumentError(f"seconds={seconds} is over the limit of {MAX_SAMPLES} samples")


class Video(Recording):
    """Decodes evenly spaced frames of MP4, MOV, WebM, MKV and AVI, upright, into uint8 `[frames, 3, height, width]`.

    It needs FFmpeg: `pip install 'ferrosql[video]'`.

    Args:
        frames: How many, from the first to the last. A video that has fewer repeats them.
        size: The frames' side, or their height and width. Without it they keep their own size, and a batch is one
            tensor if its videos agree, or else a list.
        seconds: The time that the frames span, if not the whole video.
        window: Which part `seconds` takes: "start", "center" or "random".
        stream: Which video stream, from 0. By default the file's default one, and of several such the largest.
        like: Another audio or video column, whose random draws this one shares, and by default its `seconds`.
        image: `crop`, `flip`, `mean`, `std`, `layout`, `resize`, `scale`, `ratio` and `interpolation`, as for `Image`.
            All frames of a video have one crop and flip.
    """

    _kind = "video"

    def __init__(
        self,
        frames: int = 8,
        size: int | Sequence[int] | None = None,
        *,
        seconds: float | None = None,
        window: Window = "start",
        stream: int | None = None,
        like: str | None = None,
        **image: Any,
    ) -> None:
        self.frames = whole_number("frames", frames, most=_MAX_FRAMES)
        self._image = Image(size, **image)
        self.size = self._image.size
        super().__init__(seconds, window, stream, like)
        if "return_box" in image or image.get("mode") == "index":
            raise ArgumentError('return_box and mode="index" do not apply to a video')
        if self.frames * math.prod(self.size or ()) > MAX_CLIP_PIXELS:
            raise ArgumentError(f"{frames} frames of size {size} are over the limit of {MAX_CLIP_PIXELS} pixels")

    @property
    def _is_random(self) -> bool:
        return super()._is_random or self._image._is_random

    def _changed(self) -> dict[str, object]:
        return {name: value for name, value in super()._changed().items() if name != "_image"} | self._image._changed()
