"""A query's first rows as HTML that needs no server, no script and no style sheet."""

import base64
import contextlib
import html
import os
from typing import Literal

import pyarrow as pa

from ferrosql import _native
from ferrosql._checks import one_of, whole_number
from ferrosql._viewer.formats import kind_named
from ferrosql._viewer.media import Blob
from ferrosql._viewer.rows import Cell, Rows
from ferrosql._viewer.text import is_blob, is_number, shortened, type_name
from ferrosql._wording import counted, size
from ferrosql.errors import DecodeError, Error

MOST_COLUMNS = 40
MOST_LETTERS = 200
MOST_MEDIA_BYTES = 4_000_000
"""For one output, which the notebook's file will hold."""
MOST_PLAYER_BYTES = 1_000_000
_LEAST_PLAYER_WIDTH = 260
_MOST_PLAN_LETTERS = 20_000
_MOST_LISTED_BYTES = 256 << 20

_FAINT = "opacity:.6;font-size:11px;font-weight:normal"
_CELL = "padding:4px 10px;vertical-align:middle;max-width:28em;overflow-wrap:anywhere;white-space:pre-wrap"
_BROKEN = "display:inline-block;padding:6px 10px;border:1px dashed #d9534f;border-radius:6px;color:#d9534f"


def _element(tag: str, style: str, content: str, title: str = "") -> str:
    """`content` is HTML, and `title` is text."""
    tooltip = f' title="{html.escape(title)}"' if title else ""
    return f'<{tag} style="{style}"{tooltip}>{content}</{tag}>'


def _text(text: str, most: int = MOST_LETTERS) -> str:
    return html.escape(shortened(text, most)).replace("\0", "\ufffd")


class Preview:
    """What `Query.preview` returns. The query runs when a notebook shows it."""

    def __init__(self, query: _native.Query, rows: int, size: int, layout: Literal["table", "grid"]) -> None:
        self._query, self._layout = query, one_of("layout", layout, ("table", "grid"))
        self._rows, self._side = whole_number("rows", rows, 1, 1000), whole_number("size", size, 16, 1024)

    def __repr__(self) -> str:
        return f"<ferrosql preview of {counted(self._rows, 'row')}, for a notebook>"

    def _repr_html_(self) -> str | None:
        if not pa.RecordBatchReader.from_stream(self._query.schema()).schema.names:
            return None
        try:
            content = self._content()
        except Error as error:
            content = _element("pre", _BROKEN, _text(f"{type(error).__name__}: {error}", 2000))
        # Without these classes, text between dollar signs would be set as a formula.
        return f'<div class="ferrosql tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{content}</div>'

    def _content(self) -> str:
        # One row more tells whether there are more. Its blobs are not read.
        first, seed = _native.head(self._query, self._rows + 1), int.from_bytes(os.urandom(8), "little")
        rows = Rows(_native.Listing(first, seed, _MOST_LISTED_BYTES, False))
        if rows.schema.names == ["plan_type", "plan"]:
            plans = rows.cells(0, self._rows, _MOST_PLAN_LETTERS)
            return "".join(_element("pre", "", html.escape(f"{kind}:\n{plan}")) for kind, plan in plans)
        fields, painter = list(rows.schema)[:MOST_COLUMNS], _Painter(rows, self._side)
        cells = [
            [painter.cell(row, column, cell) for column, cell in enumerate(values)]
            for row, values in enumerate(rows.cells(0, self._rows, MOST_LETTERS, MOST_COLUMNS))
        ]
        has_more = rows.count > len(cells) or rows.listing.is_cut
        note = f"{'The first ' if has_more else ''}{counted(len(cells), 'row')}"
        if len(rows.schema) > len(fields):
            note += f", and {len(fields)} of {len(rows.schema):,} columns"
        body = _table(fields, cells) if self._layout == "table" else _grid(fields, cells, self._side)
        return body + _element("div", f"{_FAINT};margin-top:4px", note)


def _table(fields: list[pa.Field], cells: list[list[str]]) -> str:
    styles = [f"{_CELL};text-align:{'right' if is_number(field.type) else 'left'}" for field in fields]

    def line(tag: str, contents: list[str]) -> str:
        return "<tr>" + "".join(_element(tag, *cell) for cell in zip(styles, contents, strict=True)) + "</tr>"

    names = [_text(field.name) + _element("div", _FAINT, _text(type_name(field.type))) for field in fields]
    return (
        f"<table><thead>{line('th', names)}</thead><tbody>{''.join(line('td', row) for row in cells)}</tbody></table>"
    )


def _grid(fields: list[pa.Field], cells: list[list[str]], side: int) -> str:
    one_line = "font-size:11px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap"
    order = sorted(range(len(fields)), key=lambda column: not is_blob(fields[column].type))

    def card(row: list[str]) -> str:
        style = (("" if is_blob(fields[at].type) else f"{one_line};width:0;min-width:100%") for at in order)
        lines = (_element("div", next(style), row[at], shortened(fields[at].name, 40)) for at in order)
        return _element("div", f"min-width:{side}px", "".join(lines))

    return _element("div", "display:flex;flex-wrap:wrap;gap:10px;align-items:flex-end", "".join(map(card, cells)))


class _Painter:
    """Turns cells into HTML, and keeps the media among them within one output's bytes."""

    def __init__(self, rows: Rows, side: int) -> None:
        self._rows, self._side, self._room = rows, side, MOST_MEDIA_BYTES
        self._kinds = [kind_named(name) for name in rows.schema.names]

    def cell(self, row: int, column: int, cell: Cell) -> str:
        if cell is None:
            return _element("span", "opacity:.5", "NULL")
        if isinstance(cell, str):
            return _text(cell)
        if self._room <= 0:
            return _element("span", _FAINT, f"{size(cell)}, left out")
        try:
            return self._blob(Blob(self._rows.listing, row, column), column)
        except Error as error:
            kind = self._kinds[column]
            return _element("span", _BROKEN, f"broken {'blob' if kind == 'bytes' else kind}", str(error)[:500])

    def _blob(self, blob: Blob, column: int) -> str:
        # Among images, a blob of no known format is a broken one.
        kind = self._kinds[column] = self._kinds[column] if blob.kind == "bytes" else blob.kind
        if kind == "bytes":
            return _element("span", _FAINT, size(blob.length))
        if kind == "image":
            return self._picture(blob, self._side)
        if blob.kind != kind or blob.facts(kind) is None:
            raise DecodeError(f"its {size(blob.length)} are no {kind} that can be read")
        about, side = _text(blob.summary()), max(self._side, _LEAST_PLAYER_WIDTH)
        if blob.length > min(MOST_PLAYER_BYTES, self._room):
            still = ""
            with contextlib.suppress(Error):
                still = self._picture(blob, side) if kind == "video" else ""
            return still + _element("div", _FAINT, f"{about}, too large to embed")
        style = f"height:36px;width:{side}px" if kind == "audio" else f"max-width:{side}px;max-height:{side}px"
        source = self._embedded(blob.format.mime, blob.content)
        player = f'<{kind} controls preload="metadata" src="{source}" style="{style};display:block"></{kind}>'
        return player + _element("div", _FAINT, about)

    def _picture(self, blob: Blob, side: int) -> str:
        # Twice the pixels, for dense screens.
        source, about = self._embedded(*blob.thumbnail(2 * side)), html.escape(blob.summary())
        style = f"max-width:{side}px;max-height:{side}px;margin:0;border-radius:4px"
        return f'<img src="{source}" style="{style}" alt="{about}" title="{about}">'

    def _embedded(self, mime: str, content: bytes) -> str:
        if len(content) > max(self._room, MOST_PLAYER_BYTES):
            raise DecodeError(f"at {size(len(content))} it is too large to embed")
        self._room -= len(content)
        return f"data:{mime};base64,{base64.b64encode(content).decode()}"
