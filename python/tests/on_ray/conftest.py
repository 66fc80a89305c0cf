"""One cluster of two nodes, with a CPU each, for all these tests. Its workers have no credentials of their own."""

import os
import tempfile
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import ferrosql as fs
from support import stores
from support.pictures import encode, photo
from support.sources import put

NODE = {"num_cpus": 1, "object_store_memory": 300 << 20, "include_dashboard": False}
SECOND_NODE = NODE | {"num_gpus": 1}


@pytest.fixture(scope="session", autouse=True)
def cluster(_without_the_developers_settings):
    assert os.environ.get("FERROSQL_LOOPBACK_ONLY"), "run these tests under scripts/loopback-only"
    # A socket's path must be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("FERROSQL_CACHE_SIZE", "0")
        # Workers are slow to start, so none is retired; and a node's death is to be noticed soon.
        settings = {
            "kill_idle_workers_interval_ms": 0,
            "health_check_period_ms": 500,
            "health_check_initial_delay_ms": 0,
        }
        cluster = Cluster(initialize_head=True, head_node_args=NODE | {"_system_config": settings})
        try:
            cluster.add_node(**SECOND_NODE)
            ray.init(address=cluster.address)
            cluster.logs = Path(folder)
            yield cluster
        finally:
            ray.shutdown()
            for node in cluster.list_all_nodes():
                node.kill_all_processes(check_alive=False, allow_graceful=False)


@pytest.fixture(scope="session")
def s3(s3_server):
    store = stores.S3(s3_server)
    store.session = fs.Session(storage_options=store.options | {"endpoint": s3_server.url})
    yield store
    store.close()


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number in range(24):
        put(f"{['daisy', 'rose', 'tulip'][number % 3]}/{number:02}.jpg", encode(photo(48 + number, 40, number)), folder)
    return folder


@pytest.fixture
def flowers(s3, photos, request):
    """The URL of a dataset that only `s3.session` can reach."""
    url = s3.url(request.node.name.replace("[", "-").replace("]", ""))
    fs.write(fs.read_folder(photos), url, session=s3.session)
    return url
