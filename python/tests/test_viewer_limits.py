"""A query that runs away is stopped, and the viewer goes on."""

import json
import signal
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

import ferrosql as fs
from ferrosql._viewer.engine import Engine, Request
from support.processes import wait_for, wait_for_work
from support.viewer import viewing

ENDLESS = "SELECT sum(a.n * b.n + c.n) FROM data a, data b, data c"
# All of it is one call of one function.
DEAF = "SELECT levenshtein(repeat('a', 3000000), repeat('b', 3000000))"


@pytest.fixture(autouse=True)
def _data(_work_in_tmp_path, monkeypatch):
    fs.write(pa.table({"n": range(20_000)}), "data")
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("scratch").resolve()))


def is_idle(process):
    spent = process.cpu_times().user
    time.sleep(0.3)
    return process.cpu_times().user == spent


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start(viewer, text):
    """Returns the connection once the query is at work."""
    connection = viewer.send("api/run", json.dumps({"sql": text}))
    wait_for_work(viewer.engine())
    return connection


def test_closing_the_connection_stops_a_query():
    with viewing("data") as viewer:
        engine, connection = viewer.engine(), start(viewer, ENDLESS)
        assert viewer.rows("SELECT max(n) FROM data") == [["19999"]]
        connection.close()
        wait_for(lambda: is_idle(engine))
        assert viewer.engine() == engine


def test_a_query_that_will_not_stop_is_ended_with_its_process_and_results_come_back():
    with viewing("data") as viewer:
        engine, result = viewer.engine(), viewer.run("SELECT n FROM data ORDER BY random() LIMIT 5")
        rows = viewer.get(result, "rows", start=0, count=5)
        fs.write(pa.table({"n": [7]}), "data", mode="overwrite")
        start(viewer, DEAF).close()
        wait_for(lambda: not engine.is_running())
        assert viewer.get(result, "rows", start=0, count=5) == rows


def test_memory_is_bounded_however_a_query_asks_for_it():
    greedy = [
        "SELECT cardinality(range(200000000))",
        "SELECT cardinality(range(n + 1000000)) FROM data",
        "SELECT cardinality(array_agg(a.n)) FROM data a, data b",
    ]
    with viewing("data", "--memory-limit", "500MB") as viewer:
        for text in greedy:
            assert viewer.attempt(text).json["kind"] == "MemoryLimitError", text
        assert viewer.rows("SELECT count(*) FROM data") == [["20000"]]
    assert list(Path("scratch").iterdir()) == []


def test_a_result_without_end_is_cut():
    result = Engine("data", None, 8 << 20).run(Request("SELECT a.n FROM data a, data b, data c"))
    assert result["isCut"] and 2**20 <= result["count"] < 2**21


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(number):
    with viewing("data") as viewer:
        engine, connection = viewer.engine(), start(viewer, DEAF)
        viewer.process.send_signal(number)
        assert viewer.process.wait() in (128 + number, -number)
        wait_for(lambda: has_ended(engine))
        connection.close()
