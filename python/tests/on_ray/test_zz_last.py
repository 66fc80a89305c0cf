"""These come last: one looks at the logs of all the others, and one takes a node away."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray

import ferrosql as fs
import ferrosql.ray
from support import processes, ray_jobs, writing
from support.servers import SECRET_KEY


def test_a_node_is_killed_during_a_write(cluster, s3, flowers):
    folder, (victim,) = os.getcwd(), cluster.worker_nodes
    victim_id = victim.node_id

    def stall_on_the_victim(batch):
        if ray.get_runtime_context().get_node_id() == victim_id:
            ray_jobs.is_first_to(folder, "stalled")
        while not Path(folder, "killed").exists():
            time.sleep(0.05)
        return batch

    query = s3.session.sql(f"FROM '{flowers}'")
    dataset = ferrosql.ray.read(query, rows_per_task=6).map_batches(stall_on_the_victim, batch_format="pyarrow")
    with ThreadPoolExecutor() as thread:
        written = thread.submit(ferrosql.ray.write, dataset, s3.url("survived"))
        try:
            processes.wait_for(Path("stalled").exists)
            cluster.remove_node(victim, allow_graceful=False)
        finally:
            Path("killed").touch()
        assert written.result() == 1
    fs.write(query, "alone")
    writing.assert_holds(writing.read("alone"), s3.download("survived"))


def test_no_log_has_a_secret(cluster):
    logs = [path for path in cluster.logs.glob("ray/session_2*/logs/**/*") if path.is_file()]
    assert any(b"Ferrosql" in path.read_bytes() for path in logs)
    assert not [path for path in logs if SECRET_KEY.encode() in path.read_bytes()]
