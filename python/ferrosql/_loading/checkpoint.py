"""The state that `Loader.state_dict` gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from ferrosql._checks import whole_number
from ferrosql._loading.epochs import Cursor
from ferrosql._loading.rows import Rows
from ferrosql._loading.stream import Stream
from ferrosql.errors import ArgumentError, NotFoundError, QueryError

_FORMAT = 1
AnyRows: TypeAlias = Rows | Stream


def write(cursor: Cursor, rows: AnyRows, order: Mapping[str, object], layout: Mapping[str, object]) -> dict[str, Any]:
    """`order` is what decides the sequence of rows. `layout` is how it is dealt, which binds only a worker's state."""
    state = {"format": _FORMAT, "epoch": cursor.epoch, "position": cursor.position, **order}
    # All ranks know the count of a stream only at its end.
    count = rows.count if isinstance(rows, Rows) or cursor.position == rows.count else None
    state |= {"rows": count, "fingerprint": rows.fingerprint, "versions": list(rows.versions)}
    if isinstance(rows, Stream):
        # A worker's position stays where its pass began.
        fitting = (known for known in reversed(rows.digests) if cursor.step is not None or known[0] == cursor.position)
        state["digest"] = list(next(fitting, ()))
    return state if cursor.step is None else state | {"step": cursor.step, "layout": dict(layout)}


def read(
    state: Any, rows: AnyRows, order: Mapping[str, object], layout: Mapping[str, object]
) -> tuple[Cursor, AnyRows]:
    """Where to continue, and in which rows: those of earlier dataset versions, if the state was taken on them."""
    needed = {"epoch", "position", "rows", "fingerprint", "versions", *order}
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT or not needed <= state.keys():
        raise ArgumentError("the state is not one that Loader.state_dict() of this release gives")
    for name, value in order.items():
        if state[name] != value:
            raise ArgumentError(f"the state is from a loader with {name}={state[name]!r}, and this one has {value!r}")
    if "step" in state and state.get("layout") != layout:
        raise ArgumentError(
            f"the state is a DataLoader worker's under {state.get('layout')}, and cannot continue under {layout}. "
            "A Loader that is iterated without workers resumes with any world size and batch size"
        )
    rows = _rows_of(state, rows)
    epoch = whole_number("the state's epoch", state["epoch"], 0)
    position = whole_number("the state's position", state["position"], 0, rows.count or 2**63 - 1)
    if isinstance(rows, Stream):
        rows.expected = _digest_of(state)
        rows.digests.extend([rows.expected] if rows.expected else [])
        if state["rows"] == position > 0:
            rows.count = position
    return Cursor(
        epoch, position, whole_number("the state's step", state["step"], 0) if "step" in state else None
    ), rows


def _digest_of(state: Mapping[str, Any]) -> tuple[int, int] | None:
    match state.get("digest"):
        case []:
            return None
        case [int(position), int(digest)]:
            return position, digest
        case other:
            raise ArgumentError(f"the state's digest must be a list of two numbers or of none, not {other!r}")


def _rows_of(state: Mapping[str, Any], rows: AnyRows) -> AnyRows:
    if not isinstance(state["versions"], list | tuple):
        raise ArgumentError(f"the state's versions must be a list, not {state['versions']!r}")
    versions = [whole_number("the state's dataset version", version, 0) for version in state["versions"]]
    try:
        earlier = rows.at(versions)
    except (NotFoundError, QueryError, ArgumentError) as error:
        if rows.fingerprint == state["fingerprint"]:  # A copy of the dataset, without its history.
            return rows
        raise ArgumentError(f"the state is from other rows, of dataset versions {versions}: {error}") from error
    if earlier.fingerprint != state["fingerprint"]:
        raise ArgumentError(
            f"the state is from a different list of rows ({state['rows'] or 'a stream'} of them) than this loader's "
            f"({earlier.count or 'a stream'}). Resume with the same query, files and seed; "
            "a source other than SQL or a Query must itself ask for the dataset version that the run began on"
        )
    return earlier
