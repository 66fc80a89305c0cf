"""Writing SQL, in which a dataset's names and values stay names and values."""

import math
import re
from collections.abc import Sequence

from ferrosql import _native
from ferrosql._quoting import string

TABLE = "data"
EVERYTHING = f"SELECT * FROM {TABLE}"


def literal(value: str | bool | int | float) -> str:
    if isinstance(value, str):
        # A text box would turn a carriage return into a line feed.
        parts = list(map(string, value.split("\r", 100)))
        return parts[0] if len(parts) == 1 else f"({' || chr(13) || '.join(parts)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"'{value}'::DOUBLE"
    return repr(value).lower()


def either(conditions: Sequence[str]) -> str:
    return conditions[0] if len(conditions) == 1 else f"({' OR '.join(conditions)})"


def select(columns: str, query: str) -> str:
    return f"SELECT {columns} FROM (\n{_native.as_subquery(query)}\n)"


def filtered(query: str, conditions: Sequence[str]) -> str:
    if not conditions:
        return query
    is_everything = re.fullmatch(rf"\s*(select\s*\*\s*)?from\s+{TABLE}[\s;]*", query, re.IGNORECASE)
    return f"{EVERYTHING if is_everything else select('*', query)}\nWHERE " + "\n  AND ".join(conditions)
