"""Clusters of nearly equal hashes."""

from __future__ import annotations

from ferrosql._checks import text, whole_number
from ferrosql._origin import Clustered
from ferrosql.errors import ArgumentError
from ferrosql.query import Query
from ferrosql.session import Session, Source, as_query


def near_duplicates(
    source: Source, column: str, *, max_distance: int = 8, name: str = "cluster", session: Session | None = None
) -> Query:
    """Runs `source`, and returns all its rows, in order, with the columns `cluster` and `cluster_size` added.

    Two rows share a cluster if a chain of hashes connects them in which each differs from the next in at most
    `max_distance` bits. `cluster` is the position of the cluster's first row. A row whose hash is NULL is alone in its
    cluster. The rows are held in memory, except for their blobs, which are read only when a later query needs them.

    Args:
        source: SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or an Arrow, pandas or Polars table.
        column: Holds 64-bit hashes, signed or unsigned, such as those of `image_phash`.
        max_distance: From 0, for equal hashes, to 64.
        name: For the added columns, in place of `cluster`.
        session: Plans SQL text.
    """
    options = (text("column", column), whole_number("max_distance", max_distance, 0, 64), text("name", name))
    if not name:
        raise ArgumentError("name must not be empty")
    rows = as_query(source, session)
    return Query(rows._native.near_duplicates(*options), Clustered(rows._origin, options))
