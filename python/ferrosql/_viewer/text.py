"""Arrow values and types as short text. The work is bounded by the text's length, and not by the value's."""

from collections.abc import Iterator

import pyarrow as pa

from ferrosql._wording import size


def is_list(of: pa.DataType) -> bool:
    return bool(pa.types.is_list(of) or pa.types.is_large_list(of) or pa.types.is_fixed_size_list(of))


def is_text(of: pa.DataType) -> bool:
    return of in (pa.string(), pa.large_string(), pa.string_view())


def is_number(of: pa.DataType) -> bool:
    return bool(pa.types.is_integer(of) or pa.types.is_floating(of) or pa.types.is_decimal(of))


def is_blob(of: pa.DataType) -> bool:
    return plain_type(of) in (pa.binary(), pa.large_binary(), pa.binary_view())


def plain_type(of: pa.DataType) -> pa.DataType:
    if isinstance(of, pa.BaseExtensionType):
        return of.storage_type
    return of.value_type if pa.types.is_dictionary(of) else of


def type_name(of: pa.DataType) -> str:
    of = plain_type(of)
    if is_list(of):
        return f"{type_name(of.value_type)}[{getattr(of, 'list_size', '')}]"
    return "blob" if is_blob(of) else "text" if is_text(of) else "struct" if pa.types.is_struct(of) else str(of)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def column_texts(values: pa.ChunkedArray, most: int) -> list[str | None]:
    if is_number(values.type):
        return list(values.cast(pa.string()).to_pylist())
    return [_value_text(value, most) for value in values]


def _value_text(value: pa.Scalar, most: int) -> str | None:
    if not value.is_valid:
        return None
    text = ""
    for piece in _pieces(value, most):
        text += piece
        if len(text) > most:
            break
    return shortened(text, most)


def _pieces(value: pa.Scalar, most: int) -> Iterator[str]:
    of = value.type
    if not value.is_valid:
        yield "NULL"
    elif plain_type(of) != of:
        yield from _pieces(value.value, most)
    elif is_text(of):
        yield bytes(memoryview(value.as_buffer())[: 4 * most + 4]).decode(errors="ignore")
    elif is_blob(of) or pa.types.is_fixed_size_binary(of):
        yield f"<{size(value.as_buffer().size)}>"
    elif is_list(of) or pa.types.is_map(of):
        yield "["
        for position, item in enumerate(value.values):
            yield ", " if position else ""
            yield from _pieces(item, most)
        yield "]"
    elif pa.types.is_struct(of):
        yield "{"
        for position, field in enumerate(of):
            yield f"{', ' if position else ''}{field.name}: "
            yield from _pieces(value[position], most)
        yield "}"
    elif pa.types.is_interval(of) or pa.types.is_nested(of):
        yield str(value.as_py())
    else:
        # Python's own types hold neither a float32's shortest form, nor nanoseconds, nor every year.
        yield value.cast(pa.string()).as_py() + (f" {of.unit}" if pa.types.is_duration(of) else "")
