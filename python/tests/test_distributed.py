"""Under the real torchrun, with gloo on loopback. `support/on_ranks.py` is what the ranks run."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import numbered, write
from support.pictures import encode, photo
from support.processes import OFFLINE

MATCHING = [i for i in range(99) if i % 3 != 1]
EVERYWHERE = "forked_workers epochs unordered_queries skipping other_rows other_rows_in_a_worker other_seeds alone"
CHECKS = {
    2: f"{EVERYWHERE} spawned_workers stop accelerate accelerate_dispatching accelerate_sharding trainer "
    "trainer_with_a_loader lightning",
    3: f"{EVERYWHERE} resume",
}
# Each rank imports torch, transformers and Lightning, while other tests share the cores.
LAUNCH_SECONDS = 600

pytestmark = pytest.mark.timeout(len(CHECKS) * LAUNCH_SECONDS + 60)


def launch(folder, world_size):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={world_size}"]
    command += [
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        "-m",
        "support.on_ranks",
        *CHECKS[world_size].split(),
    ]
    path = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = OFFLINE | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as run:
        try:
            errors = run.communicate(timeout=LAUNCH_SECONDS)[1]
        finally:
            run.terminate()  # torchrun passes it on to its ranks.
    assert run.returncode == 0, errors
    ranks = [json.loads(Path(folder, f"{world_size}-{rank}.json").read_text()) for rank in range(world_size)]
    return {name: [results[name] for results in ranks] for name in ranks[0]}


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write(folder / "data", numbered(99))
    write(folder / "pictures", [{"image": encode(photo(8, 8)) if i % 6 else b"broken"} for i in range(18)])
    return {world_size: launch(folder, world_size) for world_size in CHECKS}


@pytest.fixture(params=CHECKS)
def results(launches, request):
    return launches[request.param]


def together(parts):
    return sorted(row for part in parts for row in part)


def test_every_row_comes_once_in_equal_batch_counts(results):
    ranks = results["epochs"]
    steps = -(-len(MATCHING) // (4 * len(ranks)))
    for epoch in zip(*(rank["served"] for rank in ranks), strict=True):
        assert together(map(together, epoch)) == MATCHING
        assert all(len(batches) == steps and all(batches) for batches in epoch)
    assert all(rank["lengths"] == [17, steps] and rank["served"][0] != rank["served"][1] for rank in ranks)


def test_ranks_share_the_hosts_cores(results):
    cores = fs.Loader("SELECT 1", output="numpy").stats().threads
    assert {rank["threads"] for rank in results["epochs"]} == {-(-cores // len(results["epochs"]))}


def test_workers_get_their_parents_rank(results):
    assert results["forked_workers"] == [rank["served"] for rank in results["epochs"]]
    assert all(
        served == rank["served"][0]
        for served, rank in zip(results.get("spawned_workers", []), results["epochs"], strict=False)
    )


def test_ranks_agree_on_queries_that_fix_no_rows(results):
    for parts in zip(*results["unordered_queries"], strict=True):
        assert len(together(parts)) == len(set(together(parts))) == 30


def test_skipping_keeps_the_ranks_in_step(results):
    assert {len(rows) for rows in results["skipping"]} == {18 // len(results["skipping"])}
    assert set(together(results["skipping"])) == {i for i in range(18) if i % 6}


@pytest.mark.parametrize(
    ("check", "term"), [("other_rows", "rows"), ("other_rows_in_a_worker", "rows"), ("other_seeds", "seed")]
)
def test_every_rank_hears_of_a_disagreement(results, check, term):
    assert all(f"disagree about a Loader's {term} (" in message for message in results[check])


def test_one_rank_can_have_a_loader_to_itself(results):
    assert sorted(results["alone"][0]) == MATCHING


def test_a_checkpoint_of_two_ranks_resumes_on_three(launches):
    before = launches[2]["stop"]
    rest, following = zip(*launches[3]["resume"], strict=True)
    assert before[0]["state"] == before[1]["state"]
    assert together([*(rank["served"] for rank in before), *rest]) == together(following) == MATCHING


@pytest.mark.parametrize("check", ["accelerate", "trainer"])
def test_no_row_is_sharded_twice(launches, check):
    assert together(launches[2][check]) == MATCHING


@pytest.mark.parametrize("check", ["accelerate_dispatching", "accelerate_sharding", "trainer_with_a_loader"])
def test_where_rows_would_be_sharded_twice_the_error_gives_the_fix(launches, check):
    assert all("use fs.Dataset" in message for message in launches[2][check])


def test_lightning_on_two_ranks(launches):
    for (whole, resumed), rank in zip(launches[2]["lightning"], launches[2]["epochs"], strict=True):
        assert whole == [[epoch, batch] for epoch, batches in enumerate(rank["served"]) for batch in batches]
        assert resumed == whole[3:]
