"""The three ways to run SQL, each as a function from a query's text to an Arrow table."""

import datafusion
import pytest

import ferrosql as fs
import ferrosql.datafusion
from support import duck
from support.datasets import write


def own_context(text):
    context = ferrosql.datafusion.register(datafusion.SessionContext())
    return context.sql(text).to_arrow_table()


ENGINES = {
    "ferrosql": lambda text: fs.sql(text).to_arrow(),
    "duckdb": lambda text: duck.to_arrow(duck.connect(), text),
    "datafusion": own_context,
}
every_engine = pytest.mark.parametrize("query", ENGINES.values(), ids=ENGINES)


def applied(query, expression, files):
    """Returns {name: value} of an expression on the column `image`, which holds `files`."""
    write("data", [{"basename": name, "image": data} for name, data in files.items()])
    table = query(f"SELECT basename, {expression} AS value FROM read_ferroload('data')")
    return dict(zip(table["basename"].to_pylist(), table["value"].to_pylist(), strict=True))
