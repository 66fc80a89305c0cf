import collections
import functools
import json
import os
from pathlib import Path

import pytest
import ray

import ferrosql as fs
from support import processes, ray_jobs, writing

OPTIONS = {
    "decode": {"image": fs.Image(8)},
    "batch_size": 2,
    "output": "numpy",
    "key": "model",
    "checkpoint_seconds": 0,
}


def add_layer(path, folder=".", **options):
    os.makedirs(folder, exist_ok=True)
    return fs.add_layer(path, "looks", functools.partial(ray_jobs.Model, os.path.abspath(folder)), **OPTIONS | options)


@pytest.fixture
def assert_as_on_one_host(s3, flowers, photos):
    fs.write(fs.read_folder(photos), "alone")
    add_layer("alone", "local")
    assert len(ray_jobs.logged("local", "made")) == 1

    def check():
        copy = s3.download(flowers.rsplit("/")[-1])
        assert writing.select(copy).to_arrow() == writing.select("alone").to_arrow()
        writing.assert_holds(writing.read("alone"), copy)

    return check


def covered(s3, url):
    return sum(row["rows"] for row in s3.session.sql(f"FROM ferroload_layers('{url}')").rows())


def assert_cluster_is_free():
    processes.wait_for(lambda: [ray.available_resources().get(kind) for kind in ("CPU", "GPU")] == [2, 1])


def test_a_job_goes_from_one_host_to_a_gpu_actor_and_back(s3, flowers, assert_as_on_one_host):
    add_layer(flowers, "first", where="sample_id < 4", session=s3.session)
    Path("at-18").write_text("fail")
    before = fs.io_stats().blobs
    with pytest.raises(LookupError, match="the model has failed"):
        add_layer(flowers, executor="ray", num_gpus=1, checkpoint_seconds=600, session=s3.session)
    assert fs.io_stats().blobs == before
    assert [made.split(":")[1] for made in ray_jobs.logged(".", "made")] == ["0"]
    kept = s3.session.sql(f"FROM ferroload_layer('{flowers}', 'looks')").to_arrow()["sample_id"].to_pylist()
    assert kept[:17] == list(range(17)) and 18 not in kept
    assert_cluster_is_free()
    with pytest.raises(fs.ExistsError, match="key"):
        add_layer(flowers, executor="ray", key="another", session=s3.session)

    version = add_layer(flowers, "last", session=s3.session)
    assert sorted(kept + list(map(int, ray_jobs.logged("last", "seen")))) == list(range(24))
    assert add_layer(flowers, executor="ray", session=s3.session) == version
    assert_as_on_one_host()


def test_a_worker_is_killed_and_then_the_driver(cluster, s3, flowers, assert_as_on_one_host):
    Path("at-2").write_text("die")
    Path("at-21").write_text("hang")
    script = f"""
        import functools, json, os, ray
        from support import ray_jobs
        ray.init(address={cluster.address!r}, log_to_driver=False)
        session = fs.Session(storage_options=json.loads(os.environ["OPTIONS"]))
        model = functools.partial(ray_jobs.Model, os.getcwd())
        fs.add_layer({flowers!r}, "looks", model, executor="ray", session=session,
                     decode={{"image": fs.Image(8)}}, batch_size=2, output="numpy", key="model", checkpoint_seconds=0)
    """
    # Ray Data keeps a killed driver's share of the cluster for so long.
    settings = {"OPTIONS": json.dumps(s3.options), "RAY_DATA_AUTOSCALING_REQUEST_EXPIRE_TIME_S": "2"}
    with processes.start(script, env=settings) as driver:
        processes.wait_for(lambda: driver.poll() or (Path("hanging").exists() and covered(s3, flowers) == 21))
        assert driver.poll() is None, driver.stderr.read()
    assert Path("died").exists()
    # The retry went on behind the batch that the killed actor had handed in.
    assert set(collections.Counter(ray_jobs.logged(".", "seen")).values()) == {1}

    add_layer(flowers, "again", executor="ray", concurrency=1, session=s3.session)
    assert sorted(ray_jobs.logged("again", "seen")) == ["21", "22", "23"]
    assert_cluster_is_free()
    assert_as_on_one_host()


def test_a_conflict_stops_the_actors():
    fs.write(writing.table(writing.samples(0, 6)), "data")
    folder = os.getcwd()

    def renumbering(batch):
        if ray_jobs.is_first_to(folder, "deleted"):
            fs.delete(f"{folder}/data", "sample_id = 5")
        return {"x": batch["label"]}

    with pytest.raises((fs.ConflictError, fs.ArgumentError), match="renumbered"):
        fs.add_layer("data", "more", renumbering, output="numpy", executor="ray", concurrency=1, checkpoint_seconds=0)
    assert writing.layers() == {}
    assert_cluster_is_free()
