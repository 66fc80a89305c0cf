"""One row in full."""

import codecs
from typing import Any

from ferrosql._viewer.formats import Kind
from ferrosql._viewer.media import Blob
from ferrosql._viewer.rows import Rows
from ferrosql._viewer.text import type_name
from ferrosql.errors import Error

_MOST_LETTERS = 20_000
_HEX_BYTES = 64


def describe_row(rows: Rows, row: int, *, opens_blobs: bool = True) -> list[dict[str, Any]]:
    fields = []
    for column, (field, value) in enumerate(zip(rows.schema, rows.cells(row, row + 1, _MOST_LETTERS)[0], strict=True)):
        about = {"column": column, "name": field.name, "type": type_name(field.type), "value": value}
        if opens_blobs and isinstance(value, int):
            try:
                about |= _describe_blob(Blob(rows.listing, row, column), rows.kinds[column] or "bytes")
            except Error as error:
                about["problem"] = str(error)
        fields.append(about)
    return fields


def _describe_blob(blob: Blob, expected: Kind) -> dict[str, Any]:
    about = {"kind": blob.kind, "summary": blob.summary()}
    if blob.kind == "bytes":
        about["start"] = _readable(blob.start)
        if expected != "bytes":
            about["problem"] = f"this is no {expected} of a known format"
    return about


def _readable(start: bytes) -> str:
    """Text if it is text, and else the first bytes in hexadecimal."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start[:_MOST_LETTERS])
    if "\ufffd" in text or "\0" in text:
        return start[:_HEX_BYTES].hex(" ") + " …" * (len(start) > _HEX_BYTES)
    return text + "…" * (len(start) > _MOST_LETTERS)
