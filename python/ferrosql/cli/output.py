"""A command's answer, as lines or as JSON."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from ferrosql import _native
from ferrosql._text_table import printable, rows_of


def columns_of(query: _native.Query) -> list[dict[str, Any]]:
    """With their types as DESCRIBE spells them."""
    return [{"name": name, "type": of} for name, of, _ in query.columns()]


def records_of(query: _native.Query) -> Iterator[dict[str, Any]]:
    names: list[str] = []
    for name, _, _ in query.columns():
        while name in names:
            name += "_1"
        names.append(name)
    return (dict(zip(names, row, strict=True)) for row in rows_of(query))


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
