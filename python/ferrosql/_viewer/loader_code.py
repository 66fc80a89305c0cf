"""The Python that loads a result's rows."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from ferrosql._viewer.rows import Rows
from ferrosql._viewer.sql import TABLE
from ferrosql._viewer.text import is_list, is_number, plain_type

_DECODERS = {
    "image": 'fs.Image(224, crop="center")',
    "audio": "fs.Audio(sample_rate=16000)",
    "video": "fs.Video(frames=8, size=224)",
}


def _string(text: str) -> str:
    quoted = repr(text)
    return quoted if '"' in text or quoted[0] == '"' else f'"{quoted[1:-1]}"'


def _block(text: str) -> str:
    """On lines of its own, where that can change nothing."""
    is_plain = text.replace("\n", "").isprintable() and "\\" not in text and '"""' not in text
    return f'"""\n{text}\n"""' if is_plain else _string(text)


def _mapping(items: dict[str, str]) -> str:
    pairs = [f"{_string(name)}: {value}" for name, value in items.items()]
    if len(", ".join(pairs)) < 70:
        return "{" + ", ".join(pairs) + "}"
    return "{\n" + "".join(f"        {pair},\n" for pair in pairs) + "    }"


def _stand_in(of: pa.DataType) -> str | None:
    """For NULL, in a column that becomes a tensor."""
    of = plain_type(of)
    if is_list(of):
        return _stand_in(of.value_type)
    if pa.types.is_floating(of):
        return 'float("nan")'
    if is_number(of):
        return "-1" if pa.types.is_signed_integer(of) else "0"
    return "False" if of == pa.bool_() else None


def _has_nulls(values: pa.ChunkedArray) -> bool:
    return bool(values.null_count) or (is_list(values.type) and _has_nulls(pc.list_flatten(values)))


def loader_code(path: str, version: int, query: str, rows: Rows, schema: pa.Schema, unread: Collection[int]) -> str:
    """`unread` are the columns of `schema` that `rows` lacks."""
    decode, fill, undecoded = {}, {}, []
    for column, (field, kind) in enumerate(zip(schema, rows.kinds, strict=True)):
        is_known = column not in unread and not rows.listing.reads_blobs(column)
        if kind in _DECODERS and is_known and _has_nulls(rows.values(column)):
            undecoded.append(f"    # {_string(field.name)} stays bytes. To decode it, leave out its NULLs with WHERE.")
        elif kind in _DECODERS:
            decode[field.name] = _DECODERS[kind]
        elif (stand_in := _stand_in(field.type)) and (not is_known or _has_nulls(rows.values(column))):
            fill[field.name] = stand_in
    lines = [
        "import ferrosql as fs",
        "",
        f"path, version = {_string(path)}, {version}",
        "session = fs.Session()",
        f'session.register("{TABLE}", fs.sql("FROM read_ferroload(?, version => ?)", [path, version]))',
        f"query = session.sql({_block(query)})",
        "",
        "loader = fs.Loader(",
        "    query,",
        "    batch_size=64,",
        "    shuffle=True,",
        *([f"    decode={_mapping(decode)},"] if decode else []),
        *undecoded,
        *([f"    fill={_mapping(fill)},  # in place of NULL"] if fill else []),
        ")",
    ]
    return "\n".join(lines) + "\n"
