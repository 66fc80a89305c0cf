"""DuckDB on datasets in stores: the same rows as on disk, in few requests, within the sandbox."""

import os
import signal
import threading
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import ferrosql as fs
import ferrosql.duckdb
from support import model
from support.datasets import blob
from support.duck import OFFLINE, connect, copy, fetch, fetch_counting, needs_v2_api, to_arrow
from support.processes import PATIENCE_SECONDS, expect_line, finish, start
from support.proxy import PASSING_FAULTS
from support.queries import quoted
from support.remote import KB, MB, assert_stored, noise, publish
from support.stores import CLOUDS, REMOTE, on
from support.writing import begin, begin_with_notes

STRIPE = 8192


def sandboxed(*allowed):
    return connect(enable_external_access=False, allowed_directories=list(allowed), lock_configuration=True)


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    root = tmp_path_factory.mktemp("untidy") / "data"
    model.build(root)
    return root


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """40 stripes, in which only the first thousand rows have a blob."""
    root, ids = tmp_path_factory.mktemp("long") / "data", range(40 * STRIPE)
    images = [blob(i) for i in ids[:1000]] + [None] * (len(ids) - 1000)
    columns = {name: [hash((i, seed)) for i in ids] for seed, name in enumerate("abc")}
    fs.write(pa.table({"image": images} | columns), root)
    return root


@on(*REMOTE)
def test_an_untidy_dataset_reads_as_on_disk(store, untidy):
    url, connection = store.upload(untidy), connect()
    for text in (
        "FROM {}",
        "SELECT count(*), sum(image_len), max(word) FROM {}",
        "SELECT sample_id, image, thumb FROM {} WHERE position BETWEEN 2830 AND 2840",
        "SELECT basename, thumb FROM {} WHERE word = 'élan' ORDER BY score, sample_id LIMIT 9",
        "SELECT ferroload_read(image) AS image FROM read_ferroload({}, refs => true) LIMIT 5",
    ):
        on_disk, in_store = (to_arrow(connection, text.format(quoted(root))) for root in (untidy, url))
        assert in_store.equals(on_disk), text


@pytest.mark.parametrize("name", ["data", "it's [a] é*", "data.v1"])
def test_layers_versions_and_listings(store, name):
    begin_with_notes()
    url, connection = store.upload("data", name), connect()
    for text in (
        "FROM {}",
        "FROM read_ferroload({}, version => 1)",
        "FROM read_ferroload({}, lacking => 'notes', batch_rows => 2)",
        "FROM ferroload_layer({}, 'notes')",
        "FROM ferroload_layers({})",
        "SELECT version, rows FROM ferroload_versions({})",
    ):
        assert fetch(connection, text.format(quoted(url))) == fetch(connection, text.format("'data'")), text


def test_a_view_follows_the_dataset(store):
    url, connection = publish(store, noise(1, 1).slice(0, 0)), connect()
    fetch(connection, f"CREATE VIEW t AS SELECT image FROM {quoted(url)}")
    assert fetch(connection, "FROM t") == []
    for rows in (noise(3, 20), noise(3, 20, seed=1)):
        fs.write(rows, url, mode="overwrite")
        assert fetch(connection, "FROM t") == [(image,) for image in rows["image"].to_pylist()]


def test_a_missing_dataset_is_named(store):
    with pytest.raises(duckdb.Error, match=f"{store.url()} is not a Ferroload dataset"):
        fetch(connect(), f"FROM {quoted(store.url())}")


def test_blobs_are_fetched_late_and_together(store, no_cache):
    url, connection = publish(store, noise(400, 40 * KB)), connect()
    for rest in ("WHERE basename LIKE '%99'", "ORDER BY hash(basename) LIMIT 4", "USING SAMPLE 4 ROWS", "LIMIT 4"):
        store.proxy.reset()
        result, blobs = fetch_counting(connection, f"SELECT image FROM {quoted(url)} {rest}")
        assert (len(result), blobs) == (4, 4), rest
        assert store.proxy.received() < 0.02 * 400 * 40 * KB, rest
    store.proxy.reset()
    store.proxy.gather(3, "GET", r"\.tar")
    assert len(fetch(connection, f"SELECT image FROM {quoted(url)}")) == 400
    assert len(store.proxy.requests("HEAD", r"\.tar")) == 1
    assert len(store.proxy.requests("GET", r"\.tar")) <= 5
    assert store.proxy.most_at_once() >= 3


def test_only_the_needed_part_of_the_index_is_read(store, long, no_cache):
    url, connection = store.upload(long), connect()
    whole = sum(size for path, size in store.files().items() if path.endswith(".parquet"))
    for text, share in (
        ("SELECT count(*) FROM {}", 0.02),
        ("FROM {} LIMIT 3", 0.1),
        ("FROM {} WHERE sample_id BETWEEN 200000 AND 200010", 0.05),
        ("SELECT max(a) FROM {}", 0.35),
    ):
        store.proxy.reset()
        assert fetch(connection, text.format(quoted(url))) == fetch(connection, text.format(quoted(long)))
        assert store.proxy.received("parquet") < share * whole, text


@pytest.mark.parametrize("threads", [1, 4])
def test_a_scan_reads_ahead(store, long, no_cache, threads):
    url, connection = store.upload(long), connect(threads=threads)
    store.proxy.delay = 0.1
    fetch(connection, f"SELECT max(a) FROM {quoted(url)}")
    assert len(store.proxy.requests("GET", "parquet")) < 50
    assert store.proxy.rounds() < 20


def test_a_second_query_reads_blobs_from_the_cache(store, tmp_path):
    text = f"SELECT image FROM {quoted(publish(store, noise(20, 40 * KB)))}"
    for cache_size, is_cached in (("50MB", True), (0, False)):
        connection = ferrosql.duckdb.connect(config=OFFLINE, cache_dir="kept", cache_size=cache_size)
        expected = fetch(connection, text)
        store.proxy.reset()
        assert fetch(connection, text) == expected
        assert (store.proxy.requests("GET", r"\.tar") == []) == is_cached
    assert list(Path("kept").rglob("*.segment"))


def test_passing_faults_change_nothing(store, no_cache):
    text = f"FROM {quoted(publish(store, noise(50, KB), noise(50, KB, 50)))}"
    connection = connect()
    fetch(connection, text.replace("FROM", "SELECT 1 FROM"))
    rules = [store.proxy.inject(fault, "GET", times=1) for fault in PASSING_FAULTS if "stall" not in str(fault)]
    assert fetch(connection, text) == fetch(connection, "FROM 'data'")
    assert all(rule.hits for rule in rules)


def test_temporary_files_go_with_the_database(store, monkeypatch):
    url = publish(store, noise(3, 10))
    os.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", os.path.abspath("temporary"))
    for connection, folder in ((connect(), "temporary"), (sandboxed(url), ".tmp")):
        assert fetch(connection, f"SELECT count(label) FROM {quoted(url)}") == [(3,)]
        assert len(os.listdir(folder)) == 1
        connection.close()
    assert (os.listdir("temporary"), os.path.exists(".tmp")) == ([], False)


@needs_v2_api
@on(*CLOUDS)
def test_copy(store):
    expected, url, connection = begin(), store.url(), connect()
    assert copy(connection, "FROM 'data' LIMIT 4", url) == 4
    assert copy(connection, "FROM read_ferroload('data', refs => true) OFFSET 4", url, "MODE 'append'") == 2
    with pytest.raises(duckdb.Error, match="MODE 'append'"):
        copy(connection, "FROM 'data'", url)
    assert_stored(expected, store)
    copy(connection, f"FROM read_ferroload({quoted(url)}, refs => true)", store.url("linked"), "LINK true")
    copy(connection, f"SELECT sample_id, basename, -label AS minus FROM {quoted(url)}", url, "LAYER 'more'")
    assert fetch(connection, f"SELECT sum(minus + label), count(minus) FROM {quoted(url)}") == [(0, 6)]
    assert store.shards("linked") == []
    assert fetch(connection, f"FROM {quoted(store.url('linked'))}") == fetch(connection, "FROM 'data'")


@needs_v2_api
def test_a_copy_that_fails_leaves_nothing(store):
    query = "SELECT CASE WHEN range < 5000 THEN 'x'::BLOB ELSE error('no more') END AS image FROM range(6000)"
    with pytest.raises(duckdb.Error, match="no more"):
        copy(connect(), query, store.url())
    assert store.files() == {}


@needs_v2_api
@on("http")
def test_the_web_is_read_only(store):
    with pytest.raises(duckdb.Error, match="read-only"):
        copy(connect(), "SELECT 1 AS a", store.url())


@on("s3", "http", "hf")
def test_the_sandbox_holds_before_any_request(store):
    begin()
    inside, outside = store.upload("data", "open/data"), store.upload("data", "opened")
    saved = to_arrow(connect(), f"FROM read_ferroload({quoted(outside)}, refs => true)")
    connection = sandboxed(store.url("open"))
    connection.register("saved", saved)
    assert fetch(connection, f"FROM {quoted(inside)}") == fetch(connect(), "FROM 'data'")
    store.proxy.reset()
    for text in (
        f"FROM {quoted(outside)}",
        f"FROM {quoted(store.url('open') + '/../opened')}",
        f"FROM ferroload_versions({quoted(outside)})",
        "SELECT ferroload_read(image) FROM saved",
    ):
        with pytest.raises(duckdb.Error, match="configuration forbids reading"):
            fetch(connection, text)
    with pytest.raises(duckdb.Error, match="configuration forbids reading"):
        fetch(sandboxed(), f"FROM {quoted(inside)}")
    assert store.proxy.log == []


@on("hf")
@pytest.mark.parametrize("rest", ["../x/data", "%2E%2e/x/data", r"name@..\..\..\x/data"])
def test_a_hub_url_cannot_climb_out_of_an_owner(store, rest):
    connection = sandboxed("hf://datasets/owner/")
    assert fetch(connection, f"SELECT count(image) FROM {quoted(publish(store, noise(3, 10)))}") == [(3,)]
    with pytest.raises(duckdb.Error, match="configuration forbids reading"):
        fetch(connection, f"FROM read_ferroload('hf://datasets/owner/{rest}')")


@needs_v2_api
def test_the_sandbox_holds_for_copy(store):
    connection = sandboxed(store.url("open"))
    with pytest.raises(duckdb.Error, match=r"configuration"):
        copy(connection, "SELECT 1 AS a", store.url("opened"))
    assert store.proxy.log == []
    assert copy(connection, "SELECT 1 AS a", store.url("open/data")) == 1


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("manifest", "FROM {}"),
        (r"\.tar", "SELECT max(image) FROM {}"),
        pytest.param(
            r"\.tar", "COPY (FROM read_ferroload({}, refs => true)) TO 'copy' (FORMAT ferroload)", marks=needs_v2_api
        ),
    ],
)
def test_ctrl_c_stops_a_stalled_request(store, target, text):
    url, has_stalled = publish(store, noise(3, MB // 4)), threading.Event()
    rule = store.proxy.inject("stall", "GET", target, then=has_stalled.set)
    script = """
        import ferrosql.duckdb

        config = {"autoinstall_known_extensions": False, "threads": 4}
        connection = ferrosql.duckdb.connect(config=config)
        connection.execute("SET enable_progress_bar = false")
        try:
            connection.execute(sys.argv[1]).fetchall()
        except (KeyboardInterrupt, Exception) as error:
            assert "interrupt" in repr(error).lower(), error
        print(connection.execute("SELECT count(*) FROM 'data'").fetchall())
    """
    with start(script, text.format(quoted(url))) as process:
        assert has_stalled.wait(PATIENCE_SECONDS)
        process.send_signal(signal.SIGINT)
        expect_line(process, "[(3,)]")
        finish(process)
    # Left alone, it would have tried again.
    assert rule.hits == 1
