"""Parquet files of one page, whose metadata says whatever a test wants."""

import struct
from dataclasses import dataclass

VALUE = b"\4\0\0\0text"
CODECS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6}


@dataclass
class Overlong:
    """A list of structs that declares more than it has."""

    count: int
    items: list


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _encoded(value):
    """The kind and the bytes of a value in Thrift's compact encoding. A struct is a dict by field number."""
    if isinstance(value, int):
        return 5, _varint(2 * value)
    if isinstance(value, str):
        return 8, _varint(len(value)) + value.encode()
    if isinstance(value, dict):
        fields = ((number, *_encoded(member)) for number, member in value.items())
        return 12, b"".join(bytes([kind]) + _varint(2 * number) + data for number, kind, data in fields) + b"\0"
    count, items = (value.count, value.items) if isinstance(value, Overlong) else (len(value), value)
    kinds, parts = zip(*map(_encoded, items), strict=True)
    return 9, bytes([0xF0 | kinds[0]]) + _varint(count) + b"".join(parts)


def false_parquet(
    *, codec="none", body=VALUE, unpacked=8, values=1, entries=None, rows=1, groups=1, pages=1, members=4, depth=0
):
    """Has the columns of an index, and `x`. They share the page, and by default all is true of `x`."""
    kind = {1: 0, 5: {1: values, 2: 0, 3: 3, 4: 3}} if entries is None else {1: 2, 7: {1: entries, 2: 0}}
    page = _encoded({2: unpacked, 3: len(body)} | kind)[1] + body
    offsets = _encoded({1: Overlong(pages, [{1: 4, 2: len(page), 3: 0}])})[1]
    columns = [("sample_id", 2, {6: 14}), ("shard_id", 1, {6: 13}), ("basename", 6, {6: 0}), ("x", 6, {6: 0})]
    leaves = [{1: physical, 3: 0, 4: name} | more for name, physical, more in columns]
    schema = [{4: "schema", 5: members}, *leaves[:-1], *[{3: 0, 4: "x", 5: 1}] * depth, leaves[-1]]
    # A column that is so large is read in place by a loader that shuffles.
    sizes = {4: CODECS[codec], 5: rows, 6: 1 << 20, 7: len(page), 9: 4}
    chunks = [
        {2: 0, 3: {1: physical, 2: [0], 3: [name]} | sizes, 4: 4 + len(page), 5: len(offsets)}
        for name, physical, _ in columns
    ]
    footer = _encoded({1: 1, 2: schema, 3: rows, 4: Overlong(groups, [{1: chunks, 2: len(page), 3: rows}])})[1]
    return b"PAR1" + page + offsets + footer + struct.pack("<I", len(footer)) + b"PAR1"
