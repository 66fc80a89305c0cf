"""A full disk, a kill or a rival's commit at each call by which an operation changes a file."""

import ast
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import ferrosql as fs
from support.operations import OPERATIONS, prepare
from support.processes import finish, start
from support.writing import age, samples, table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and /proc")

TESTS = Path(__file__).resolve().parent
SCRIPT = """
    # ferroload would import it, which slows the start and each fork.
    sys.modules["torch"] = None
    sys.path.insert(0, sys.argv[1])
    from support import faults

    getattr(faults, sys.argv[2])(*sys.argv[3:])
"""
# A first commit on ferroload's dataset has further steps, which guard its layers.
COMMITS = [*((name, "ours") for name in OPERATIONS), ("append", "ferroload"), ("delete", "ferroload")]
NEVER_CONFLICT = ("append", "layer", "link append", "add_layer")
ALWAYS_CONFLICT = ("overwrite", "link overwrite", "delete", "restore")


@pytest.fixture(scope="module")
def strike(tmp_path_factory):
    """Runs functions of `support.faults` side by side, one per fault, and returns how often each outcome came."""
    shim = tmp_path_factory.mktemp("shim") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, TESTS / "support/faults.c", "-ldl"], check=True)

    def run(function, name="", rival=None):
        jobs = {"full disk": function, "kill": function} | ({"rival": rival} if rival else {})
        with ExitStack() as stack:
            processes = {
                fault: stack.enter_context(start(SCRIPT, TESTS, job, name, fault, env={"LD_PRELOAD": str(shim)}))
                for fault, job in jobs.items()
            }
            outcomes = {fault: ast.literal_eval(finish(process)) for fault, process in processes.items()}
        # Fewer would mean that the writer's calls bypass the shim.
        assert outcomes["kill"]["killed"] >= 3
        assert outcomes["full disk"]["failed"] >= 2
        return outcomes

    return run


@pytest.mark.parametrize(("name", "origin"), COMMITS)
def test_a_commit_lands_whole_or_not_at_all_and_loses_no_other(strike, name, origin):
    prepare(origin, "template")
    races = strike("strike_a_commit", name, rival="overtake_a_commit")["rival"]
    if name in NEVER_CONFLICT:
        assert "conflict" not in races
    if name in ALWAYS_CONFLICT:
        assert "conflict" in races


def test_a_create(strike):
    Path("template").mkdir()
    strike("strike_a_create")


def test_a_tag_names_its_old_version_or_its_new_one(strike):
    prepare("ours", "template")
    fs.tag("template/data", "best", version=1)
    strike("strike_moving_a_tag")


def test_a_vacuum_leaves_no_version_without_its_files(strike):
    prepare("ours", "template")
    fs.write(table(samples(10, 12)), "template/data", mode="overwrite")
    age("template/data")
    strike("strike_a_vacuum")
