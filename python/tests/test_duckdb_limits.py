"""The extension keeps to DuckDB's sandbox and memory limit, stops when told, and survives misuse."""

import signal
import time
from pathlib import Path

import duckdb
import pytest

from support.datasets import PART, SHARD, add_layer, blob, edit_index, numbered, write, write_sparse
from support.duck import connect, expansion, fetch, fetch_counting, needs_duckdb_2, needs_v2_api, sandboxed, to_arrow
from support.processes import expect_line, finish, needs_proc, run_watching_memory, start

MIB = 2**20
FORBIDDEN = "configuration forbids reading"
SOURCES = ["'{}'", "read_ferroload('{}')", "ferroload_layer('{}', 'extra')", "ferroload_versions('{}')"]


@pytest.fixture
def datasets():
    for name in ("sets/open", "sets/open-not"):
        write(name, numbered(1))
        add_layer(name, "extra", [(0, {"v": 7})])


def handle_of(path):
    return expansion(connect(), path).partition("_blob(")[2].partition(",")[0]


def assert_forbidden(connection, text):
    with pytest.raises(duckdb.Error, match=FORBIDDEN):
        fetch(connection, text)


@pytest.mark.parametrize("source", SOURCES)
def test_only_allowed_directories_are_read(datasets, source):
    assert_forbidden(sandboxed(), "FROM " + source.format("sets/open"))
    connection = sandboxed("sets/open")
    for path in ("sets/open-not", "sets/open/../open-not", "sets/absent"):
        assert_forbidden(connection, "FROM " + source.format(path))
    assert fetch(connection, "SELECT count(*) > 0 FROM " + source.format("sets/open")) == [(True,)]


def test_a_shard_in_a_directory_that_is_not_allowed(datasets):
    edit_index("sets/open", shard=[f"../../open-not/{SHARD}"])
    assert fetch(sandboxed("sets"), "SELECT image FROM 'sets/open'") == [(blob(0),)]
    assert_forbidden(sandboxed("sets/open"), "SELECT image FROM 'sets/open'")


@pytest.mark.parametrize("file", [SHARD, PART, "index/extra.parquet", "manifest.json", "versions/v1.json"])
def test_a_link_that_leads_out(datasets, file):
    Path("sets/open", file).unlink()
    Path("sets/open", file).symlink_to(Path("sets/open-not", file).resolve())
    assert_forbidden(sandboxed("sets/open"), "FROM 'sets/open', ferroload_versions('sets/open')")


def test_what_was_opened_before_the_sandbox_closed(datasets):
    connection = connect()
    connection.execute("CREATE TABLE saved AS FROM read_ferroload('sets/open', refs => true)")
    assert fetch(connection, "SELECT ferroload_read(image) FROM saved") == [(blob(0),)]
    connection.execute("SET enable_external_access = false")
    assert_forbidden(connection, "SELECT ferroload_read(image) FROM saved")
    assert_forbidden(connection, "FROM 'sets/open'")
    assert fetch(connect(), "SELECT image FROM 'sets/open'") == [(blob(0),)]


def test_the_inner_functions_are_no_way_round(datasets):
    read = f"SELECT ferrosql_blob({handle_of('sets/open')}, 2, 0::UBIGINT, 0, NULL)"
    assert fetch(connect(), read) == [(blob(0),)]
    connection = sandboxed()
    if fetch(connection, "FROM duckdb_functions() WHERE function_name = 'ferrosql_report_settings'"):
        fetch(connection, "SELECT ferrosql_report_settings(['true'], [], [], ['1 GiB'], ['1'], [''])")
    with pytest.raises(duckdb.Error, match=FORBIDDEN):
        expansion(connection, "sets/open")
    assert_forbidden(connection, read)


@needs_v2_api
def test_a_disabled_file_system(datasets):
    connection = connect()
    connection.execute("SET disabled_filesystems = 'LocalFileSystem'")
    assert_forbidden(connection, "FROM ferroload_versions('sets/open')")


@pytest.mark.parametrize(
    "arguments",
    ["1, 2, 0, 0", "{0}, 0, 0, 0", "{0}, 99, 0, 0", "{0}, 2, 9, 0", "{0}, 2, 0, -1", "{0}, 2, 0, 9", "{0}, 2, 0, NULL"],
)
def test_misuse_of_the_inner_functions_is_an_error(datasets, arguments):
    connection = connect()
    handle = handle_of("sets/open")
    with pytest.raises(duckdb.Error, match=r"handle|cannot give|has no"):
        fetch(connection, f"SELECT ferrosql_blob({arguments.format(handle)}, NULL)")
    assert fetch(connection, "SELECT image FROM 'sets/open'") == [(blob(0),)]


STREAM = """
    import ferrosql.duckdb

    connection = ferrosql.duckdb.connect(config={"memory_limit": "1GB", "threads": 2})
    connection.execute("SET enable_progress_bar = false")
    result, total = connection.execute(sys.argv[1]), 0
    while row := result.fetchone():
        total += len(row[0]) if isinstance(row[0], bytes) else row[0]
    print(total)
"""


@needs_proc
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("SELECT image FROM 'data'", marks=needs_duckdb_2),
        "SELECT sum(octet_length(image)) FROM 'data' WHERE basename LIKE 's%'",
        "SELECT sum(octet_length(image)) FROM 'data'",
        pytest.param("SELECT sum(octet_length(image)) FROM 'data' WHERE sample_id % 999 >= 0", marks=needs_v2_api),
        "SELECT sum(octet_length(ferroload_read(image))) FROM read_ferroload('data', refs => true)",
    ],
)
@pytest.mark.parametrize("sizes", [[4 * MIB] * 600, [1000] * 50 + [300 * 10**6] + [1000] * 50], ids=["many", "huge"])
def test_large_blobs_stream(sizes, text):
    write_sparse("data", sizes)
    output, peak = run_watching_memory(STREAM, text)
    assert output == str(sum(sizes))
    assert peak < 1.25e9


def test_a_table_that_is_cut_by_weight_keeps_its_rows_and_late_reads():
    write_sparse("data", [MIB + i for i in range(100)])
    connection = connect(memory_limit="64MB", threads=2)
    assert fetch(connection, "SELECT sample_id, octet_length(image) FROM 'data'") == [(i, MIB + i) for i in range(100)]
    assert fetch(connection, "SELECT count(*) FROM 'data'") == [(100,)]
    result, blobs = fetch_counting(connection, "SELECT image FROM 'data' ORDER BY image_len DESC LIMIT 2")
    assert ([image[0] for (image,) in result], blobs) == ([99, 98], 2)


def test_a_batch_beyond_the_memory_limit_is_an_error():
    write_sparse("data", [MIB] * 100)
    connection = connect(memory_limit="64MB")
    connection.register("saved", to_arrow(connect(), "FROM read_ferroload('data', refs => true)"))
    with pytest.raises(duckdb.Error, match="Out of Memory"):
        fetch(connection, "SELECT max(octet_length(ferroload_read(image))) FROM saved")
    assert fetch(connection, "SELECT octet_length(ferroload_read(image)) FROM saved LIMIT 1") == [(MIB,)]


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_scan_of_large_blobs(threads):
    write_sparse("data", [16 * MIB] * 4000)
    script = f"""
        import ferrosql.duckdb

        connection = ferrosql.duckdb.connect(config={{"threads": {threads}, "memory_limit": "4GB"}})
        connection.execute("SET enable_progress_bar = false")
        try:
            print("running")
            connection.execute("SELECT max(octet_length(image)) FROM 'data'").fetchall()
        except (KeyboardInterrupt, Exception) as error:
            # The type depends on DuckDB's release, and on who saw the signal first.
            assert "interrupt" in repr(error).lower()
        print(connection.execute("SELECT count(*) FROM 'data'").fetchall(), fs.io_stats().blobs)
    """
    with start(script) as process:
        expect_line(process, "running")
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        count, blobs = finish(process).split()
    # Left to itself, DuckDB would first finish 50 batches, which hold 1,400 blobs or more.
    assert (count, int(blobs) < 1000) == ("[(4000,)]", True), blobs
