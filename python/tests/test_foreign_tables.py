"""Tables as pandas, Polars and pyarrow really hand them over."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support.queries import column, records, tuples


@pytest.mark.parametrize("values", [["hi", "lo", "mid"], [True, False], [7, 3]])
def test_categoricals_come_back_as_their_values(values):
    fs.write(pd.DataFrame({"kind": pd.Categorical(values * 5000)}), "data")
    assert fs.sql("SELECT kind FROM 'data'").to_pandas()["kind"].tolist() == values * 5000


def test_sliced_nested_structs():
    values = [{"inner": {"z": i}, "items": [{"deep": {"y": i}}]} if i % 3 else None for i in range(9)]
    fs.write(pa.table({"c": values}).slice(4), "data")
    assert column("SELECT c FROM 'data'") == values[4:]


def test_a_member_of_a_null_struct_is_null():
    session = fs.Session()
    session.register("t", pa.table({"st": [{"a": 5}, None]}))
    assert tuples(session.sql("SELECT st.a FROM t")) == [(5,), (None,)]


def test_a_polars_column_of_nothing_but_none():
    fs.write(pl.DataFrame({"n": [1, 2], "nothing": [None, None]}), "data")
    assert records("SELECT n, nothing FROM 'data'") == [{"n": 1, "nothing": None}, {"n": 2, "nothing": None}]


def test_the_users_own_sample_ids_are_not_dropped():
    with pytest.raises(fs.ArgumentError, match="'sample_id' is for row numbers"):
        fs.write(pa.table({"sample_id": ["P-17"]}), "data")


def test_a_path_in_place_of_sql_gets_the_fix():
    fs.write(pa.table({"n": [1]}), "data")
    with pytest.raises(fs.ArgumentError, match="FROM 'data'"):
        fs.Loader("data")


def test_a_subclass_of_loader_is_an_iterable_dataset():
    class Doubled(fs.Loader):
        def __iter__(self):
            return (batch["n"] * 2 for batch in super().__iter__())

    batches = torch.utils.data.DataLoader(Doubled(pa.table({"n": [1, 2]}), 2), batch_size=None)
    assert [batch.tolist() for batch in batches] == [[2, 4]]
