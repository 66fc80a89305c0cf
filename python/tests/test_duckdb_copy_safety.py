"""A `COPY` that fails or is misused changes nothing, and it keeps to DuckDB's sandbox and to bounded memory."""

import shutil
import signal
import time
from pathlib import Path

import duckdb
import pytest

import ferrosql as fs
from support.datasets import SHARD, blob, numbered, snapshot, write, write_sparse
from support.duck import connect, copy, fetch, needs_v2_api, sandboxed
from support.processes import expect_line, finish, needs_proc, run_watching_memory, start

pytestmark = needs_v2_api

MIB = 2**20
SPLITTING = ["PARTITION_BY (label)", "PER_THREAD_OUTPUT", "ORDER_BY (label)", "ROW_GROUPS_PER_FILE 1"]
FAILS_LATE = (
    "SELECT 'x'::BLOB AS image, CASE WHEN i < 50000 THEN i ELSE error('late') END AS label FROM range(60000) t(i)"
)


def assert_refused(con, message, query, path, options=""):
    before = snapshot(".")
    with pytest.raises(duckdb.Error, match=message):
        copy(con, query, path, options)
    assert snapshot(".") == before


@pytest.fixture
def con():
    write("data", numbered(6))
    return connect()


@pytest.mark.parametrize(("path", "mode"), [("new", "create"), ("data", "append"), ("data", "overwrite")])
def test_a_failing_query_leaves_no_file(con, path, mode):
    assert_refused(con, "late", FAILS_LATE, path, f"MODE '{mode}'")
    copy(con, "FROM 'data'", path, f"MODE '{mode}'")


@pytest.mark.parametrize(("handler", "finishes"), [("signal.default_int_handler", False), ("lambda *_: None", True)])
def test_ctrl_c_commits_nothing_unless_the_program_ignores_it(handler, finishes):
    rows = 200_000 if finishes else 5_000_000
    # Whether Python's thread or one of DuckDB's gets the work is chance, so it tries several times.
    script = f"""
        import signal, time, ferrosql.duckdb
        signal.signal(signal.SIGINT, {handler})
        con = ferrosql.duckdb.connect(config={{"threads": 8}})
        con.execute("SET enable_progress_bar = false").fetchall()
        while sys.stdin.readline():
            try:
                try:
                    query = "SELECT md5(repeat(i::VARCHAR, 200)) FROM range({rows}) AS t(i)"
                    con.execute(f"COPY ({{query}}) TO 'out' (FORMAT ferroload)").fetchall()
                finally:
                    time.sleep(0.01)
                print("finished")
            except BaseException as error:
                con.execute("SELECT 1").fetchall()
                print("stopped" if "interrupt" in repr(error).lower() else repr(error))
    """
    with start(script) as process:
        for _ in range(1 if finishes else 6):
            print(file=process.stdin, flush=True)
            while process.poll() is None and not any(path.is_file() for path in Path().rglob("*")):
                time.sleep(0.002)
            process.send_signal(signal.SIGINT)
            expect_line(process, "finished" if finishes else "stopped")
            assert bool(snapshot(".")) == finishes
        finish(process)


@pytest.mark.parametrize("option", ["", "OVERWRITE", "OVERWRITE_OR_IGNORE", "APPEND"])
def test_duckdbs_own_options_do_not_replace_a_dataset(con, option):
    assert_refused(con, "MODE 'append' or MODE 'overwrite'", "FROM 'data'", "data", option)


@pytest.mark.parametrize("option", [*SPLITTING, "USE_TMP_FILE"])
def test_a_new_dataset_is_not_split_or_moved(con, option):
    assert_refused(con, "one folder", "FROM 'data'", "new", option)


@pytest.mark.parametrize("mode", ["create", "overwrite"])
@pytest.mark.parametrize("clash", ["OVERWRITE", "OVERWRITE_OR_IGNORE"])
@pytest.mark.parametrize("option", SPLITTING)
def test_options_that_clear_a_folder_spare_a_dataset(con, option, clash, mode):
    assert_refused(
        con, "one folder|already holds", "SELECT 1 AS v, 2 AS label", "data", f"{option}, {clash}, MODE '{mode}'"
    )


@pytest.mark.parametrize("query", ["FROM 'data'", "SELECT 1 AS v, 2 AS label WHERE false", FAILS_LATE])
@pytest.mark.parametrize("option", SPLITTING)
def test_they_spare_it_whatever_the_query_does(con, option, query):
    shutil.move(Path("data", SHARD), "elsewhere.tar")
    Path("data", SHARD).symlink_to("../../elsewhere.tar")
    before = snapshot(".")
    try:
        copy(con, query, "data", f"{option}, OVERWRITE, MODE 'append'")
    except duckdb.Error as error:
        assert "INTERNAL" not in str(error)
    assert snapshot(".") == before
    assert Path("data", SHARD).is_symlink()
    assert fetch(con, "SELECT image FROM 'data' LIMIT 1") == [(blob(0),)]


def test_they_spare_it_each_time_that_a_prepared_statement_runs(con):
    options = "FORMAT ferroload, MODE 'append', PARTITION_BY (label), OVERWRITE"
    fetch(con, f"PREPARE split AS COPY (SELECT 1 AS v, 2 AS label) TO 'data' ({options})")
    before = snapshot(".")
    for _ in range(2):
        with pytest.raises(duckdb.Error, match="one folder"):
            fetch(con, "EXECUTE split")
        assert snapshot(".") == before


@pytest.mark.parametrize("options", ["", "MODE 'overwrite'", "MODE 'overwrite', PER_THREAD_OUTPUT, OVERWRITE"])
@pytest.mark.parametrize("path", [".", "notes.txt", "data/shards"])
def test_other_files_are_left_alone(con, path, options):
    Path("notes.txt").write_text("mine")
    assert_refused(con, "cannot create a dataset", "FROM 'data'", path, options)


def test_explain_writes_nothing(con):
    before = snapshot(".")
    for path in ("new", "data"):
        fetch(con, f"EXPLAIN COPY (FROM 'data') TO '{path}' (FORMAT ferroload, MODE 'append')")
    assert snapshot(".") == before


def test_an_overwrite_loses_no_version_that_came_while_it_ran(con):
    def append_meanwhile(label: int) -> int:
        fs.write("SELECT 9 AS label", "data", mode="append", commit_id="once")
        return label

    con.create_function("append_meanwhile", append_meanwhile)
    with pytest.raises(duckdb.Error, match="another writer"):
        copy(con, "SELECT append_meanwhile(label) AS label FROM 'data' ORDER BY 1", "data", "MODE 'overwrite'")
    assert fetch(con, "SELECT count(*) FROM 'data'") == [(7,)]


def test_only_allowed_directories_are_written(con):
    Path("allowed").mkdir()
    Path("allowed/link").symlink_to("../data")
    Path("allowed/leaky").mkdir()
    Path("allowed/leaky/shards").symlink_to("../../data/shards")
    con = sandboxed("allowed")
    for path in ("new", "data", "allowed/../new", "allowed/link", "allowed/leaky"):
        assert_refused(con, "configuration", "SELECT 'x'::BLOB AS image", path, "MODE 'append'")
    assert copy(con, "SELECT 'x'::BLOB AS image", "allowed/new") == 1


def test_a_statement_that_was_prepared_before_the_sandbox_closed(con):
    fetch(con, "PREPARE early AS COPY (SELECT 1 AS v) TO 'new' (FORMAT ferroload)")
    fetch(con, "CREATE TABLE saved AS FROM read_ferroload('data', refs => true)")
    fetch(con, "SET allowed_directories = ?", [[str(Path("allowed").resolve())]])
    fetch(con, "SET enable_external_access = false")
    with pytest.raises(duckdb.Error, match="configuration"):
        fetch(con, "EXECUTE early")
    for options in ("", "LINK true", "LINK true, PIN false"):
        assert_refused(con, "configuration forbids reading", "FROM saved", "allowed/new", options)


@needs_proc
@pytest.mark.parametrize("refs", [False, True])
def test_large_blobs_stream(refs):
    write_sparse("data", [2 * MIB] * 400)
    script = f"""
        import ferrosql.duckdb
        con = ferrosql.duckdb.connect(config={{"memory_limit": "250MB", "threads": 2}})
        con.execute("SET enable_progress_bar = false").fetchall()
        con.execute("COPY (FROM read_ferroload('data', refs => {refs})) TO 'out' (FORMAT ferroload)").fetchall()
        print(con.execute("SELECT sum(image_len) >> 20 FROM 'out'").fetchall())
    """
    output, peak = run_watching_memory(script)
    shutil.rmtree("out")
    assert output == "[(800,)]"
    assert peak < 400 * MIB
