"""Any query as a Ray Dataset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import pyarrow as pa
import ray
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from ferrosql import _native
from ferrosql._checks import one_of, seed_number
from ferrosql._loading.treatment import Treatment
from ferrosql.decoders import Decoder
from ferrosql.query import Query
from ferrosql.ray._blocks import Decoding, block_schema, plain_blocks
from ferrosql.ray._cluster import Shared, Workers
from ferrosql.ray._pieces import Piece, Pieces, Recipe
from ferrosql.session import Session, Source, as_query


def read(
    source: Source,
    *,
    decode: Mapping[str, Decoder] | None = None,
    fill: Mapping[str, object] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    seed: int = 0,
    rows_per_task: int | None = None,
    num_cpus: float | None = None,
    concurrency: int | None = None,
    session: Session | None = None,
) -> ray.data.Dataset:
    """A query's rows, in its order and on the dataset versions that it was planned on. Workers read and decode blobs.

    A query that only filters and computes on the rows of one table is cut into ranges, which the workers run. Any
    other runs once, here, and its rows go out as references.

    Args:
        source: SQL text, a Query, a DuckDB relation, a DataFusion DataFrame, or any Arrow table or stream.
        decode, fill: As for a `Loader`. Images and arrays become Ray's tensors. Other columns keep their types.
        on_error: "skip" leaves out rows that cannot be decoded, and each task warns with its count.
        seed: Decides the crops and the flips, and the query's own `random()`.
        rows_per_task: By default enough tasks for the cluster, and of at most a shard's bytes each.
        num_cpus: What each task takes, and how many threads decode in it. By default 1.
        concurrency: The most tasks that run at once.
        session: Runs SQL text. The workers get its storage options and `allow_roots`.
    """
    workers, query = Workers.of(num_cpus, None, concurrency, rows_per_task), as_query(source, session)
    Treatment(decode, fill)
    decoding = Decoding(decode or {}, fill or {}, one_of("on_error", on_error, ("raise", "skip")), workers.threads)
    decoded = decoding.columns(query.schema)
    pieces = Pieces(query, session, workers.sizing(), seed_number(seed))
    dataset: ray.data.Dataset = ray.data.read_datasource(
        FerrosqlDatasource(pieces, decoding, decoded),
        num_cpus=workers.cpus,
        compute=ray.data.TaskPoolStrategy(size=workers.concurrency),
        # With any other number, Ray would cut the tasks' blocks up again.
        override_num_blocks=len(pieces.all),
    )
    dataset.context.execution_options.preserve_order = True
    return dataset


class FerrosqlDatasource(Datasource):
    def __init__(self, pieces: Pieces, decoding: Decoding, decoded: list[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.pieces, self._decoding, self._decoded = pieces, decoding, decoded
        self._projection_map: dict[str, str] | None = None

    def supports_projection_pushdown(self) -> bool:
        return True

    def estimate_inmemory_data_size(self) -> int | None:
        return None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        wanted, names = self._get_data_columns(), self.pieces.schema.names
        may_skip = bool(self._decoded) and self._decoding.on_error == "skip"
        # A decoder may add columns of its own, such as `image_box`.
        must_decode = may_skip or (wanted is None or any(name in self._decoded or name not in names for name in wanted))
        decoding = self._decoding if self._decoded and must_decode else None
        needed = [name for name in names if wanted is None or name in wanted or (decoding and name in self._decoded)]
        schema = None if decoding else block_schema(pa.schema(map(self.pieces.schema.field, wanted or needed)))
        reader = _Reader(self.pieces.recipe, needed, wanted, decoding)

        def task(piece: Piece) -> ReadTask:
            rows = None if may_skip else piece.rows
            metadata = BlockMetadata(num_rows=rows, size_bytes=None, input_files=None, exec_stats=None)
            return ReadTask(reader.of(piece), metadata, schema, per_task_row_limit)

        return list(map(task, self.pieces.all))


class _Reader:
    def __init__(self, recipe: Shared, needed: list[str], wanted: list[str] | None, decoding: Decoding | None) -> None:
        self._recipe, self._needed, self._wanted, self._decoding = recipe, needed, wanted, decoding

    def of(self, piece: Piece) -> Any:
        def read_piece() -> Iterator[pa.Table]:
            for block in self._blocks(piece):
                yield block.select(self._wanted) if self._wanted else block

        return read_piece

    def _blocks(self, piece: Piece) -> Iterator[pa.Table]:
        recipe: Recipe = self._recipe.get()
        query = recipe.query(piece)
        if not self._needed:
            return iter([pa.table({"rows": pa.nulls(query.count())})])
        query = _native.select(query, self._needed)
        if self._decoding:
            return self._decoding.blocks(query, recipe.reach.session, recipe.seed_of(piece))
        return plain_blocks(query)


def queries_behind(dataset: ray.data.Dataset) -> list[Query]:
    """Those of ours that it reads. Ray has no public way to ask for a Dataset's sources."""
    sources = (getattr(source, "datasource", None) for source in dataset._logical_plan.sources())
    return [source.pieces.query for source in sources if isinstance(source, FerrosqlDatasource)]
