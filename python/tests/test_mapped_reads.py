"""Shards that stay in use are read from a mapping, and damage to them is still an error and not a crash."""

import os
import signal
import sys

import pytest

from support.datasets import SHARD, write
from support.processes import run, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps shards")

ROWS, SIZE = 400, 3000

MAPPED = f"""
    import faulthandler, mmap, os, signal
    from pathlib import Path

    shard = os.path.abspath("data/{SHARD}")
    dataset = fs.Dataset("SELECT image FROM 'data'", output="numpy")

    def read(rows):
        for row in rows:
            assert dataset[row]["image"] == bytes([1 + row % 255]) * {SIZE}

    while shard not in Path("/proc/self/maps").read_text():
        read(range({ROWS}))
"""


@pytest.fixture(autouse=True)
def data():
    write("data", [{"basename": f"s{row}", "image": bytes([1 + row % 255]) * SIZE} for row in range(ROWS)])
    with open(f"data/{SHARD}", "rb") as shard:
        try:
            os.preadv(shard.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except OSError:
            pytest.skip("this file system does not tell what is cached")


@pytest.mark.parametrize("then", ["pass", "faulthandler.enable()"])
def test_a_mapped_shard_that_is_cut_gives_errors_for_just_the_rows_that_it_lost(then):
    script = f"""
    {then}
    read(range({ROWS}))
    os.truncate(shard, 100 * 3584 + 2000)
    for row in [100, 300]:
        try:
            dataset[row]
        except fs.CorruptError as error:
            print(f"sample {{row}}" in str(error), "truncated" in str(error))
    read(range(100))
    """
    assert run(MAPPED + script).split() == ["True"] * 4


def test_reads_are_counted_as_before():
    script = """
    before = fs.io_stats()
    read(range(10))
    print(fs.io_stats().requests - before.requests, fs.io_stats().blob_bytes - before.blob_bytes)
    """
    assert run(MAPPED + script) == f"10 {10 * SIZE}"


@pytest.mark.parametrize(
    "cause",
    [
        "os.kill(os.getpid(), signal.SIGBUS)",
        "own = mmap.mmap(os.open(shard, os.O_RDWR), 0); os.truncate(shard, 0); own[5000]",
    ],
)
def test_the_programs_own_bus_errors_reach_its_own_handler(cause):
    with start(f"{MAPPED}\n    {cause}", env={"PYTHONFAULTHANDLER": "1"}) as process:
        _, errors = process.communicate()
    assert (process.returncode, "Bus error" in errors) == (-signal.SIGBUS, True)
