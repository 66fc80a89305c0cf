"""The fine-tuning example, on the untrained architecture so that nothing is downloaded."""

import os
import subprocess
import sys
from pathlib import Path

import torch

import ferrosql as fs
from support.pictures import encode, photo
from support.processes import OFFLINE

EXAMPLE = Path(__file__).parents[2] / "examples/finetune.py"


def start(run):
    options = ["--untrained", "--size=32", "--epochs=3", "--save-every=4"]
    variables = os.environ | OFFLINE | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, EXAMPLE, "photos", run, *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables)


def test_a_killed_run_resumes_and_reaches_the_same_weights():
    for number in range(120):
        path = Path("photos", "abc"[number % 3], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(photo(64, 48, number)))
    with start("whole") as whole, start("killed") as killed:
        assert killed.stdout.readline().startswith("epoch 2  step 4")
        killed.kill()
        expected = whole.communicate()[0].splitlines()
    with start("killed") as resumed:
        lines = resumed.communicate()[0].splitlines()

    assert lines[0] in ("resuming after step 4", "resuming after step 8")
    assert lines[-1] == expected[-1]
    weights = [torch.load(f"{run}/checkpoint.pt")["model"] for run in ("whole", "killed")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert fs.sql("FROM ferroload_versions('killed/dataset')").count() == 1
