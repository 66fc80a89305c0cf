"""Values and tables as text for a terminal. No control character of a dataset's reaches it."""

import math
import shutil
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ferrosql import _native
from ferrosql._wording import counted, size

SHOWN_ROWS = 40
CELL_WIDTH = 60
_LEAST_CELL_WIDTH = 12


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def rows_of(query: _native.Query) -> Iterator[Collection[Any]]:
    """With dates and times as ISO text."""
    batches = query.batches()
    while rows := batches.next_printable_rows():
        yield from (row.values() for row in rows)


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
    names: Sequence[str], rows: Iterable[Iterable[object]], *, numbers: Collection[int] = (), full: bool = True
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


def result_lines(query: _native.Query, limit: int, full: bool, lift: str) -> list[str]:
    """The first `limit` rows, or with 0 all. `lift` is how to ask for all."""
    columns, rows = query.columns(), rows_of(_native.head(query, limit) if limit else query)
    names = [name for name, _, _ in columns]
    if not names:
        return []
    if names == ["plan_type", "plan"]:
        return [printable(line) for kind, plan in rows for line in f"{kind}:\n{plan}".splitlines()]
    lines = table(names, rows, numbers={at for at, (_, _, is_number) in enumerate(columns) if is_number}, full=full)
    count = len(lines) - 2
    # To know of one more row, its blob would have to be read, or the query run again.
    return [*lines, f"({counted(count, 'row')}{f', the limit; {lift} shows all' if count == limit > 0 else ''})"]
