"""One blob, and what the SQL functions make of it."""

import functools
import io
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ferrosql import _native
from ferrosql._loading.treatment import Treatment
from ferrosql._origin import Settings
from ferrosql._viewer.formats import Kind, format_of
from ferrosql._wording import size
from ferrosql.errors import DecodeError
from ferrosql.recordings import Video

_FIRST_BYTES = 1 << 20
_MOST_WHOLE_BYTES = 128 << 20
_FACTS = ["{width} \u00d7 {height}", "{sample_rate:,} Hz", "{channels} ch", "{fps:.4g} fps", "{seconds:,.2f} s"]


@functools.cache
def _session() -> _native.Session:
    return Settings(threads=1).start({})


def _evaluate(call: str, content: bytes) -> Any:
    query = _session().sql(f"SELECT {call} AS result", pa.table({"1": [content]}), [])[0]
    return pa.table(query.collect())[0][0].as_py()


def _middle_frame(video: bytes) -> bytes:
    """As a `.npy` blob, which the image functions take."""
    rows, treatment = (
        _session().read_table(pa.table({"video": [video]})),
        Treatment({"video": Video(1, layout="hwc")}, None),
    )
    frames = _native.Feed(rows, treatment, 0, False, 1).rows([0], 0, 1, None)[0]["video"]
    np.save(pixels := io.BytesIO(), frames[0])
    return pixels.getvalue()


class Blob:
    """Only its start is read at first."""

    def __init__(self, listing: _native.Listing, row: int, column: int, first: int = _FIRST_BYTES) -> None:
        self._listing, self._place = listing, (row, column)
        self.start, self.length = listing.read(row, column, 0, first)
        self.format = format_of(self.start)

    @functools.cached_property
    def kind(self) -> Kind:
        """Sound comes in the containers of video too, and the pixels of `image_tensor` as an array."""
        if self.format.extension == "npy":
            return "image" if (self.facts("image") or {}).get("channels") == 3 else "bytes"
        is_sound = self.format.kind == "video" and self.facts("video") is None and self.facts("audio") is not None
        return "audio" if is_sound else self.format.kind

    @functools.cached_property
    def content(self) -> bytes:
        if self.length > _MOST_WHOLE_BYTES:
            raise DecodeError(f"at {size(self.length)} it is too large to show")
        if len(self.start) == self.length:
            return self.start
        return self.start + self._listing.read(*self._place, len(self.start), self.length)[0]

    def thumbnail(self, side: int) -> tuple[str, bytes]:
        """Its type and its bytes. That of a video needs FFmpeg."""
        if self.format.extension == "avif":  # Browsers decode it, and ferrosql does not.
            return self.format.mime, self.content
        picture = _middle_frame(self.content) if self.format.kind == "video" else self.content
        small = _evaluate(f"image_resize(?, {side:d})", picture)
        return format_of(small).mime, small

    def facts(self, kind: Kind) -> dict[str, Any] | None:
        """What `image_info` or its like gives."""
        facts: dict[str, Any] | None = None
        if kind != "bytes" and len(self.start) == self.length:
            facts = _evaluate(f"{kind}_info(?)", self.start)
        elif kind != "bytes":
            found = pa.RecordBatchReader.from_stream(self._listing.probe(*self._place, f"{kind}_info"))
            facts = found.read_all()[0][0].as_py()
        return facts

    def summary(self) -> str:
        """Its format, its dimensions and its size, as far as they are known."""
        known = {name: value for name, value in (self.facts(self.kind) or {}).items() if value is not None}
        parts = [form.format(**known) for form in _FACTS if re.split(r"\W", form)[1] in known]
        return " · ".join([*([known["format"].upper()] if "format" in known else []), *parts, size(self.length)])
