"""Values as text for a terminal, and as JSON. Nothing from a dataset reaches either with a control character in it."""

import base64
import json
import math
import shutil
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ferrosql._wording import size
from ferrosql.query import Query

CELL_WIDTH = 60
_LEAST_CELL_WIDTH = 12


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def rows_of(query: Query) -> Iterator[tuple[Any, ...]]:
    """Dates and times come as ISO text, since Python's own hold neither nanoseconds nor every year."""

    def values(column: pa.Array) -> list[Any]:
        if pa.types.is_timestamp(column.type):
            return [text and text.replace(" ", "T") for text in column.cast(pa.string()).to_pylist()]
        is_temporal = pa.types.is_date(column.type) or pa.types.is_time(column.type)
        return list((column.cast(pa.string()) if is_temporal else column).to_pylist())

    for batch in query.to_batches():
        yield from zip(*map(values, batch.columns), strict=True)


def records_of(query: Query) -> Iterator[dict[str, Any]]:
    names: list[str] = []
    for name in query.schema.names:
        while name in names:
            name += "_1"
        names.append(name)
    return (dict(zip(names, row, strict=True)) for row in rows_of(query))


def as_text(value: object) -> str:
    """A blob shows as its size."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case bytes():
            return f"<{size(len(value))}>"
        case list() | tuple():
            return f"[{', '.join(map(as_text, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {as_text(item)}" for key, item in value.items()) + "}"
    return str(value)


def as_json(value: object) -> str:
    """Blobs are base64. JSON has no NaN or infinity, so those are text."""

    def plain(value: object) -> object:
        match value:
            case float() if not math.isfinite(value):
                return json.dumps(value)
            case bytes():
                return base64.b64encode(value).decode()
            case list() | tuple():
                return [plain(item) for item in value]
            case dict():
                return {key: plain(item) for key, item in value.items()}
        return value

    return json.dumps(plain(value), default=str)


def report(wants_json: bool, facts: object, lines: Iterable[str]) -> None:
    for line in [as_json(facts)] if wants_json else lines:
        print(printable(line))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)


def _fitted(text: str, width: int, to_right: bool) -> str:
    if _width(text) > width:
        text = text[:width]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    padding = " " * (width - _width(text))
    return padding + text if to_right else text + padding


def table(
    names: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Collection[int] = (), full: bool = True
) -> list[str]:
    """The header, a rule and a line for each row. The columns in `numbers` are set to the right, and never cut."""
    most = None if full else 4 * CELL_WIDTH
    cells = [[printable(as_text(value)[:most]) for value in row] for part in ([names], rows) for row in part]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if not full:
        room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
        for limit in range(CELL_WIDTH, _LEAST_CELL_WIDTH - 1, -1):
            widths = [width if at in numbers else min(width, limit) for at, width in enumerate(widths)]
            if sum(widths) + 2 * (len(widths) - 1) <= room:
                break
    cells.insert(1, ["-" * width for width in widths])
    return [
        "  ".join(_fitted(text, widths[at], at in numbers) for at, text in enumerate(row)).rstrip() for row in cells
    ]
