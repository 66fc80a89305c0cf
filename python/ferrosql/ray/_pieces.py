"""A query in pieces, of which any worker can run any."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import ray
from ray.exceptions import NodeDiedError, ObjectLostError, WorkerCrashedError

from ferrosql import _native
from ferrosql._origin import Derived, Files, Opaque, Origin, Planned, Settings, Side, Statement
from ferrosql.query import Query
from ferrosql.ray._cluster import Reach, Shared, own_errors
from ferrosql.session import Session, chosen

_RETRIES = 3


class Piece(NamedTuple):
    """It has a span of the query's table, or a parcel of rows, or else no rows."""

    number: int
    rows: int | None
    size: int
    span: tuple[int, int] | None = None
    parcel: Any = None
    needs_query: bool = False


@dataclass(frozen=True)
class Recipe:
    """What turns a piece into a query."""

    reach: Reach
    schema: pa.Schema
    seed: int
    origin: Origin | None = field(repr=False)
    has_imported_parcels: bool = False
    """Whether the parcels are rows of an importer that the query has yet to be run on."""

    @functools.cached_property
    def whole(self) -> _native.Query:
        assert self.origin and self.reach.session
        return self.origin.plan()

    def seed_of(self, piece: Piece) -> int:
        """No two pieces may draw the same random numbers."""
        return hash((self.seed, piece.number)) % 2**64

    def query(self, piece: Piece) -> _native.Query:
        session = self.reach.session
        if piece.span:
            return _native.within(self.whole, *piece.span)
        if piece.parcel is None:
            return session.read_table(self.schema.empty_table())
        whole = _native.for_shipping(self.whole) if piece.needs_query else None
        rows = _native.Parcel.unpack(ray.get(piece.parcel), whole, self.seed_of(piece)).query(session)
        return _importing(self.origin, Opaque(rows)).plan() if self.origin and self.has_imported_parcels else rows


class Pieces:
    """There is at least one. They stay on the dataset versions that the query was planned on."""

    def __init__(self, query: Query, session: Session | None, sizing: _native.Sizing, seed: int = 0) -> None:
        origin = query._origin if query._origin.can_pickle() else None
        self.query, self.reach = query, Reach(settings_of(query, session))
        self.schema = Query(_native.with_references_read(query._native)).schema
        recipe = Recipe(self.reach, self.schema, seed, origin)
        if origin is None:
            found = _stored(_shipments(query._native, sizing, seed, must_finish=True))
        elif (spans := _native.spans(query._native, sizing)) is not None:
            found = [Piece(number, rows, size, (start, end)) for number, (start, end, rows, size) in enumerate(spans)]
        elif _count_importers(origin) == 1 and (imported := _native.imported(query._native)):
            # The driver has the listing already.
            recipe, found = replace(recipe, has_imported_parcels=True), _stored(_shipments(imported, sizing, seed))
            found = found if isinstance(origin, Files) else [piece._replace(rows=None) for piece in found]
        else:
            found = _run_once(Shared(recipe), sizing)
        self.recipe, self.all, self.is_empty = Shared(recipe), found or [Piece(0, 0, 0)], not found

    def numbers(self) -> ray.data.Dataset:
        """A block for each piece, which holds its number as `item`."""
        return ray.data.from_items(list(range(len(self.all))), override_num_blocks=len(self.all))


def settings_of(query: Query | None, session: Session | None) -> Settings:
    """Those of the session that was given, or else of the query's own."""
    origin = query and query._origin
    while isinstance(origin, Derived):
        origin = origin.whole
    return origin.settings if session is None and isinstance(origin, Planned) else chosen(session)._settings


def _count_importers(origin: Origin) -> int:
    """More than one stands for any query that may read something else."""
    if isinstance(origin, Statement):
        return 2 if origin.pins else sum(map(_count_importers, origin.tables.values()))
    return _count_importers(origin.whole) if isinstance(origin, Side) else int(isinstance(origin, Files))


def _importing(origin: Origin, rows: Origin) -> Origin:
    """The same query, with `rows` in place of its importer's."""
    if isinstance(origin, Statement):
        return replace(origin, tables={name: _importing(table, rows) for name, table in origin.tables.items()})
    if isinstance(origin, Side):
        return replace(origin, whole=_importing(origin.whole, rows))
    return rows if isinstance(origin, Files) else origin


def _shipments(query: _native.Query, sizing: _native.Sizing, seed: int, must_finish: bool = False) -> Iterator[Piece]:
    for number, parcel in enumerate(_native.Parcels(query, sizing, seed)):
        parcel = parcel.finished() if must_finish else parcel
        yield Piece(number, parcel.rows, parcel.size, parcel=parcel.pack(), needs_query=parcel.needs_query)


def _stored(shipments: Iterator[Piece]) -> list[Piece]:
    """On the driver's node, so that they outlive any worker."""
    return [piece._replace(parcel=ray.put(piece.parcel)) for piece in shipments]


def _run_query(shared: Shared, sizing: _native.Sizing) -> Iterator[Piece]:
    recipe: Recipe = shared.get()
    yield from _shipments(_native.for_shipping(recipe.whole), sizing, recipe.seed)


def _run_once(recipe: Shared, sizing: _native.Sizing) -> list[Piece]:
    """On a worker, since a join or a sort may look into blobs.

    Ray's own retry would go on from where a killed run had stopped, though the next may give its rows in another order.
    """
    task = ray.remote(_run_query).options(max_retries=0, name="run_query")

    def attempt() -> list[Piece]:
        run: Any = task.remote(recipe, sizing)
        try:
            with own_errors():
                return _stored(map(ray.get, run))
        finally:
            ray.cancel(run)

    for _ in range(_RETRIES):
        with contextlib.suppress(WorkerCrashedError, NodeDiedError, ObjectLostError):
            return attempt()
    return attempt()
