"""Runs the tests in `on_ray`, with their cluster and their S3 server, where there is no network but loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ferrosql as fs
from support import processes, servers
from support.writing import begin, raises

ROOT = Path(__file__).parents[2]
LOOPBACK_ONLY = [sys.executable, ROOT / "scripts/loopback-only"]


@pytest.mark.timeout(900)
def test_on_a_cluster_of_two_nodes(tmp_path):
    if (probe := subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"Ray must not reach the network, and no namespace can be made here: {probe.stderr[-200:]}")
    command = [
        *LOOPBACK_ONLY,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        # One cluster, and the tests in their order, whatever PYTEST_ADDOPTS says.
        "--numprocesses=0",
        f"--basetemp={tmp_path / 'inner'}",
        "python/tests/on_ray",
    ]
    environment = os.environ | {"FERROSQL_CACHE": str(servers.CACHE)}
    outcome = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout[-20_000:] + outcome.stderr[-2000:]


def test_ray_is_optional():
    begin()
    script = """
        sys.modules["ray"] = None
        fs.add_layer("data", "one", lambda batch: {"x": batch["label"]}, output="numpy")
        try:
            fs.add_layer("data", "two", lambda batch: {"y": batch["label"]}, executor="ray")
        except ImportError as error:
            print(error)
    """
    assert "ferrosql[ray]" in processes.run(script)


def test_the_options_of_a_cluster_need_one():
    begin()
    with raises(fs.ArgumentError, "num_gpus", "executor"):
        fs.add_layer("data", "more", dict, num_gpus=1)
    with raises(fs.ArgumentError, "executor", "spark"):
        fs.add_layer("data", "more", dict, executor="spark")
