"""A good guest in the interpreter: forks, Ctrl-C, exit and imports."""

import os
import tarfile

import pytest

import ferrosql as fs
from support.datasets import numbered, write
from support.pictures import encode, photo
from support.processes import expect_line, finish, interrupt_at_work, needs_proc, run, start

LOADER = """fs.Loader("SELECT image FROM 'data'", batch_size=2, decode={"image": fs.Image(32)}, output="numpy")"""


@pytest.fixture(autouse=True)
def _dataset(_work_in_tmp_path):
    write("data", [{"image": encode(photo(200, 150))}] * 200)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_everything_works_on_both_sides_of_a_fork():
    script = f"""
        import os, signal, warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        query = fs.sql("SELECT image FROM 'data' ORDER BY basename LIMIT 3")
        loader = {LOADER}

        def work(name):
            fs.write(query, name)
            copied = fs.sql("SELECT image FROM read_ferroload(?)", [name]).to_arrow()
            print(name, query.to_arrow().num_rows, copied.num_rows, sum(1 for _ in loader))

        work("before")
        if os.fork() == 0:
            signal.alarm(60)
            work("child")
            sys.exit()
        assert os.wait()[1] == 0
        work("after")
    """
    assert run(script).splitlines() == [f"{name} 3 3 100" for name in ("before", "child", "after")]


@pytest.mark.parametrize(
    "call", ["query.to_arrow()", "next(query.to_batches())", "list(Loader(query, output='numpy'))", "write()"]
)
def test_ctrl_c_stops_a_query_that_would_run_for_hours(call):
    write("numbers", numbered(20_000))
    script = f"""
        import pyarrow
        from ferrosql import Loader

        query = fs.sql('''
            SELECT count(*) AS n FROM 'numbers' a, 'numbers' b, 'numbers' c WHERE (a.label + b.label + c.label) % 7 = 6
        ''')
        write = lambda: fs.write(query, "copy")
        try:
            print("running")
            {call}
        except KeyboardInterrupt:
            print("stopped", fs.sql("SELECT * FROM 'numbers' WHERE label = 0").count())
    """
    with start(script) as process:
        expect_line(process, "running")
        interrupt_at_work(process)
        assert finish(process) == "stopped 6667"
    with pytest.raises(fs.NotFoundError):
        fs.sql("SELECT * FROM read_ferroload('copy')").count()


@pytest.mark.parametrize("transform", ["None", "dict"])
def test_ctrl_c_stops_the_wait_for_a_batch_and_loses_none(transform):
    write("large", [{"image": encode(photo(1000, 1000))}] * 40)
    script = f"""
        import signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        text = "SELECT image FROM 'large', range(20)"
        decode = dict(image=fs.Image(8, interpolation="nearest"))
        loader = fs.Loader(text, 800, decode=decode, transform={transform}, output="numpy")
        batches = iter(loader)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            next(batches)
        except KeyboardInterrupt:
            print(loader.state_dict()["position"], [len(batch["image"]) for batch in batches])
    """
    assert run(script) == "0 [800]"


@pytest.mark.parametrize(
    "script",
    [
        f"batches = iter({LOADER}); kept = next(batches)",
        f"batches = iter({LOADER.replace('numpy', 'torch')}); kept = next(batches)",
        "batches = iter(fs.Loader(\"FROM 'data'\", output='numpy')); kept = next(batches)",
        "batches = fs.sql(\"SELECT a.image FROM 'data' a, 'data' b\").to_batches(); kept = next(batches)",
        f"batches = iter({LOADER.replace('output', 'transform=dict, output')}); kept = next(batches)",
    ],
    ids=["numpy loader", "torch loader", "bytes loader", "query", "transform"],
)
def test_exit_is_silent_with_work_in_flight(script):
    assert run(script) == ""


@needs_proc
def test_abandoned_loaders_leave_no_threads_or_files_behind():
    script = f"""
        import gc, os, time

        def abandon(count):
            for _ in range(count):
                next(iter({LOADER}))
                next(iter(fs.Loader("FROM 'data'", transform=dict, output="numpy")))
            gc.collect()

        def in_use():
            return len(os.listdir("/proc/self/task")) + len(os.listdir("/proc/self/fd"))

        abandon(3)
        allowed = in_use() + 10
        abandon(40)
        for _ in range(300):
            if in_use() > allowed:
                time.sleep(0.1)
        print(in_use() <= allowed)
    """
    assert run(script) == "True"


def test_sql_and_the_command_import_neither_numpy_nor_pyarrow():
    script = """
        import contextlib, io
        from ferrosql.cli import main

        def loaded():
            return sorted({"numpy", "pyarrow", "pandas", "torch", "psutil", "tqdm"} & sys.modules.keys())

        fs.write("FROM 'data' LIMIT 3", "few")
        print(len(list(fs.sql("FROM 'few'").rows())), loaded())
        commands = [["sql", "SELECT now(), * FROM 'few'"], ["info", "few"], ["log", "few"], ["import", "few", "copy"]]
        with contextlib.redirect_stdout(io.StringIO()):
            statuses = [main(words) for words in commands]
        print(statuses, loaded())
        print(set(fs.__all__) <= set(dir(fs)), all(hasattr(fs, name) for name in fs.__all__), hasattr(fs, "loaded"))
        print(loaded())
    """
    assert run(script).splitlines() == ["3 []", "[0, 0, 0, 0] []", "True True False", "['numpy', 'pyarrow']"]


def test_only_torch_output_needs_torch():
    script = f"""
        assert "torch" not in sys.modules
        sys.modules["torch"] = None
        print(next(iter({LOADER}))["image"].shape)
    """
    assert run(script) == "(2, 3, 32, 32)"


def test_a_child_can_load_whatever_the_parents_loaders_were_doing_when_it_forked():
    # With more shards than stay open, the threads are often opening one.
    for number in range(300):
        with tarfile.open(f"{number}.tar", "w") as shard:
            shard.addfile(tarfile.TarInfo(f"{number}.jpg"))
    script = """
        import gc, os, signal, warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        loader = fs.Loader(fs.read_webdataset("*.tar"), 4, shuffle=True, output="numpy", threads=4)
        for number in range(200):
            garbage = [iter(loader), fs.sql("FROM 'data'").to_batches()]
            garbage += [next(garbage[0]), garbage]
            if number % 2:
                garbage.clear()
            del garbage
            if (child := os.fork()) == 0:
                signal.alarm(30)
                gc.collect(0)
                os._exit(sum(len(batch["image"]) for batch in loader) != 300)
            if os.waitpid(child, 0)[1]:
                sys.exit(f"child {number} failed")
    """
    assert run(script) == ""
