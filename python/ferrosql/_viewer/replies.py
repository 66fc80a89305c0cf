"""What the server can answer with."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from ferrosql._viewer.formats import OPAQUE, Format

# A player asks for all that follows, reads what it needs, and would keep one of the browser's few connections busy.
PART_BYTES = 2 << 20
_FIRST_PART_BYTES = 256 << 10
_KEPT = {"Cache-Control": "private, max-age=3600"}


class Reply(NamedTuple):
    status: HTTPStatus
    mime: str
    length: int
    parts: Iterable[bytes]
    headers: Mapping[str, str] = {}


def whole(mime: str, body: bytes, status: HTTPStatus = HTTPStatus.OK, headers: Mapping[str, str] = {}) -> Reply:
    return Reply(status, mime, len(body), [body], headers)


def as_json(value: object, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return whole("application/json", json.dumps(value, allow_nan=False).encode(), status)


def failure(status: HTTPStatus, message: object, kind: str = "") -> Reply:
    return as_json({"error": str(message)[:4000], "kind": kind or status.phrase}, status)


def picture(mime: str, body: bytes) -> Reply:
    return whole(mime, body, headers=_KEPT)


def blob(name: str, found: Format, length: int, wanted: str | None, read: Callable[[int, int], bytes]) -> Reply:
    """`wanted` is a Range header. One that is not a single range of bytes is ignored, as HTTP allows."""
    disposition = "attachment" if found.mime == OPAQUE else "inline"
    headers = _KEPT | {"Accept-Ranges": "bytes", "Content-Disposition": f'{disposition}; filename="{name}"'}
    status, start, stop = HTTPStatus.OK, 0, length
    if asked := re.fullmatch(r"bytes=(?=.*[0-9])([0-9]{0,19})-([0-9]{0,19})", wanted or ""):
        first, last = asked.groups()
        start = int(first) if first else max(length - int(last), 0)
        part = PART_BYTES if start else _FIRST_PART_BYTES
        stop = min(length, length if not first else int(last) + 1 if last else start + part)
        if start >= stop:
            status = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            return whole(OPAQUE, b"", status, {"Content-Range": f"bytes */{length}"})
        status, headers["Content-Range"] = HTTPStatus.PARTIAL_CONTENT, f"bytes {start}-{stop - 1}/{length}"
    parts = (read(at, min(at + PART_BYTES, stop)) for at in range(start, stop, PART_BYTES))
    return Reply(status, found.mime, stop - start, parts, headers)
