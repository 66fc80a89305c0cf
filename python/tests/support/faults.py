"""Strikes an operation at each of its steps in turn. It runs in an interpreter into which `faults.c` is preloaded."""

import ctypes
import itertools
import os
import shutil
import signal
import traceback
import warnings
from collections import Counter
from pathlib import Path

import ferrosql as fs
from support.operations import OPERATIONS
from support.writing import assert_holds, history, read, read_with_ferroload, samples, table

FAULTS = {"full disk": 0, "kill": signal.SIGKILL, "rival": signal.SIGSTOP}
# By the child's exit code.
OUTCOMES = {0: "passed", 10: "not reached", 11: "failed", 12: "conflict", -signal.SIGKILL: "killed"}
RIVAL = samples(30, 31)


def _child(action, folder, step, fault):
    shim, code = ctypes.CDLL(os.environ["LD_PRELOAD"]), 1
    try:
        shim.arm(os.fsencode(f"{folder}/"), step, FAULTS[fault])
        action(folder / "data")
        code = 0 if shim.calls_seen() >= step else 10
    except fs.StorageError:
        code = 11
    except fs.ConflictError:
        code = 12
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _attempt(action, folder, step, fault):
    if (child := os.fork()) == 0:
        _child(action, folder, step, fault)
    status = os.waitpid(child, os.WUNTRACED)[1]
    if os.WIFSTOPPED(status):
        fs.write(table(RIVAL), folder / "data", mode="append", commit_id="rival")
        os.kill(child, signal.SIGCONT)
        status = os.waitpid(child, 0)[1]
    return OUTCOMES.get(os.waitstatus_to_exitcode(status), "crashed")


def at_each_step(action, fault, check):
    """Calls `check(root, outcome)` on a copy of the folder `template` for each step, and prints the outcomes."""
    warnings.simplefilter("ignore", DeprecationWarning)
    allowed = {"full disk": ("failed", "passed"), "kill": ("killed",), "rival": ("conflict", "passed")}[fault]
    # What a first call imports and sets up, the children then inherit.
    action(Path(shutil.copytree("template", f"{fault} 0"), "data"))
    outcomes = Counter()
    for step in itertools.count(1):
        folder = Path(shutil.copytree("template", f"{fault} {step}")).resolve()
        outcome = _attempt(action, folder, step, fault)
        if outcome == "not reached":
            print(dict(outcomes))
            return
        try:
            assert outcome in allowed
            check(folder / "data", outcome)
        except BaseException as error:
            raise AssertionError(f"{fault} at step {step}, {outcome}: see {folder}") from error
        outcomes[outcome] += 1
        shutil.rmtree(folder)


def _assert_sound(root):
    problems = fs.verify(root)
    assert problems == [], problems


def strike_a_commit(name, fault):
    operation, old = OPERATIONS[name], read("template/data")
    new = operation.result(old)

    def check(root, outcome):
        state = (history(root=root), read(root))
        has_landed = state == ([1, 2, 3], new)
        assert has_landed or (state == ([1, 2], old) and outcome != "passed"), state
        # ferroload reads only the copy of the head, which is made last.
        theirs = read_with_ferroload(root)
        assert theirs == state[1] or (theirs == old and outcome != "passed"), theirs
        _assert_sound(root)
        if has_landed and not operation.has_commit_id:
            assert fs.write(table(RIVAL), root, mode="append") == 4
            assert_holds(new + RIVAL, root)
        else:
            assert operation.run(root) == 3
            assert history(root=root) == [1, 2, 3]
            assert_holds(new, root)
        assert read(root, 2) == old
        if name == "link append":
            assert history("tags", root.with_name("neighbour")) != [[]], "the linked version has no tag"

    at_each_step(operation.run, fault, check)


def overtake_a_commit(name, fault):
    operation, old = OPERATIONS[name], read("template/data")

    def check(root, outcome):
        if outcome == "conflict":
            assert history(root=root) == [1, 2, 3]
            assert_holds(old + RIVAL, root)
        else:
            assert history(root=root) == [1, 2, 3, 4]
            rival_was_first = read(root, 3) == old + RIVAL
            assert_holds(operation.result(old + RIVAL) if rival_was_first else operation.result(old) + RIVAL, root)
        assert read(root, 2) == old

    at_each_step(operation.run, fault, check)


def strike_a_create(_, fault):
    def create(root):
        return fs.write(table(samples(0, 3)), root, commit_id="job")

    def check(root, outcome):
        try:
            assert read(root) == samples(0, 3)
        except fs.NotFoundError as error:
            assert outcome != "passed" and not list(root.glob("versions/*.json")), error
        assert create(root) == 1
        assert_holds(samples(0, 3), root)

    at_each_step(create, fault, check)


def strike_moving_a_tag(_, fault):
    def move(root):
        return fs.tag(root, "best", version=2, replace=True)

    def check(root, outcome):
        tags = history("tags", root)
        assert tags == [[], ["best"]] or (tags == [["best"], []] and outcome != "passed"), tags
        assert move(root) == 2
        assert history("tags", root) == [[], ["best"]]

    at_each_step(move, fault, check)


def strike_a_vacuum(_, fault):
    versions = {version: read("template/data", version) for version in history(root="template/data")}
    head = max(versions)

    def vacuum(root):
        return fs.vacuum(root, delete=True, keep_versions=1)

    def check(root, outcome):
        # A version that is still listed must still have its files.
        for version in history(root=root):
            assert read(root, version) == versions[version]
        vacuum(root)
        assert (history(root=root), fs.vacuum(root).files) == ([head], [])
        assert_holds(versions[head], root)

    at_each_step(vacuum, fault, check)
