"""The tests of the format, run again with DuckDB in the place of `fs.sql`."""

import random
import re

import duckdb
import pyarrow as pa
import pytest

import ferrosql as fs
import test_access
import test_blobs
import test_columns
import test_damaged_shards
import test_drift
import test_layers
import test_opening
import test_versions
from support.datasets import write
from support.duck import HAS_V2_API, connect, fetch, to_arrow

root = test_access.root

NOT_FOR_DUCKDB = {
    # DuckDB does not break the ties of an ORDER BY by sample_id.
    "test_scans_keep_sample_id_order_across_parts_and_row_groups",
    # A result here is computed at once.
    "test_a_query_stays_on_its_version_and_a_new_one_sees_the_head",
    # These run no `fs.sql` here.
    "test_a_session_can_allow_a_root",
    "test_the_environment_can_allow_a_root",
}

for module in (
    test_access,
    test_blobs,
    test_columns,
    test_damaged_shards,
    test_drift,
    test_layers,
    test_opening,
    test_versions,
):
    globals().update({k: v for k, v in vars(module).items() if k.startswith("test_") and k not in NOT_FOR_DUCKDB})


class Result:
    """As much of a `Query` as those tests use."""

    def __init__(self, table):
        # DuckDB has one BLOB type, which it exports as Arrow's narrower one.
        fields = [field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in table.schema]
        self._table = table.cast(pa.schema(fields))
        self.schema = self._table.schema

    def to_arrow(self):
        return self._table


def for_duckdb(text):
    """Makes the two changes that docs/duckdb.md asks of users."""
    text = re.sub(r"FROM ('[^']*\.parquet')", r"FROM read_ferroload(\1)", text)
    return text if HAS_V2_API else text.replace("count(image)", "count(image_len)")


@pytest.fixture(scope="module")
def connection():
    """One for all, so each test also shows that the errors before it did no harm."""
    with connect() as connection:
        yield connection


@pytest.fixture(autouse=True)
def _sql_runs_in_duckdb(connection, monkeypatch):
    own_sql = fs.sql

    def sql(text, params=None):
        try:
            return Result(to_arrow(connection, for_duckdb(text), params))
        except (duckdb.Error, OSError) as error:
            message = str(error)
        # DuckDB's exceptions cannot carry our kinds, so the other engine's is raised, if it says the same.
        with pytest.raises(fs.Error) as expected:
            own_sql(text, params).to_arrow()
        # Only our own engine goes on to look for files of tables.
        assert str(expected.value).partition("; nor does it have")[0] in message
        raise expected.value

    monkeypatch.setattr(fs, "sql", sql)


def test_a_large_batch_of_mixed_blobs_keeps_every_byte():
    rng = random.Random(0)
    sizes = [rng.choice([None, 0, 1, 12, 13, 3000, 200_000]) for _ in range(400)] + [5 << 20, None]
    blobs = [None if size is None else rng.randbytes(size) for size in sizes]
    write("data", [{"image": blob} for blob in blobs])
    assert fetch(connect(), "SELECT image FROM 'data'") == [(blob,) for blob in blobs]
