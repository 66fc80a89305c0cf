import json
import os

import numpy as np
import pyarrow as pa
import pytest
import ray

import ferrosql as fs
import ferrosql.ray
from support import ray_jobs, sources, writing
from support.writing import assert_holds, raises, samples


def test_a_folder_is_imported_as_on_one_host(s3, photos):
    session, url = fs.Session(), s3.url("imported")
    session.register("photos", fs.read_folder(photos))
    later = session.sql("FROM photos WHERE label = 2 AND md5(image) > '4'")
    first = session.sql("SELECT image, 0 AS label, label_name FROM photos WHERE label = 1")
    before = fs.io_stats().blobs
    for version, (query, mode) in enumerate([(first, "create"), (later, "append"), (later, "append")]):
        options = {"mode": mode, "commit_id": mode, "session": s3.session, "rows_per_task": 3}
        assert ferrosql.ray.write(query, url, **options) == min(version + 1, 2)
    assert fs.io_stats().blobs == before
    fs.write(first, "alone")
    fs.write(later, "alone", mode="append")
    assert_holds(writing.read("alone"), s3.download("imported"))
    assert len(s3.shards("imported")) > 4


def test_tars_are_surveyed_and_imported_by_the_workers(s3):
    for number, value in enumerate([None, 1, 2.5, 3]):
        names = [f"{number}-{i}" for i in range(3)]
        members = [m for name in names for m in (f"{name}.jpg", (f"{name}.json", json.dumps({"x": value})))]
        s3.put(f"tars/{number}.tar", sources.tar_bytes(members))
    urls, before = s3.url("tars/{0..3}.tar"), fs.io_stats()
    tars = fs.read_webdataset(urls, executor="ray", session=s3.session)
    assert fs.io_stats().bytes - before.bytes < 2000
    ferrosql.ray.write(tars, s3.url("of-tars"), rows_per_task=3)
    ferrosql.ray.write(tars, s3.url("linked"), rows_per_task=6, link=True)
    assert fs.io_stats().blobs == before.blobs
    fs.write(fs.read_webdataset(urls, session=s3.session), "alone")
    assert_holds(writing.read("alone"), s3.download("of-tars"))
    assert s3.session.sql(f"FROM '{s3.url('linked')}'").to_arrow() == writing.select("alone").to_arrow()
    assert (len(s3.shards("of-tars")), s3.shards("linked")) == (4, [])


def test_a_killed_worker_adds_no_row_twice_and_a_vacuum_removes_what_it_left():
    folder, size = os.getcwd(), 1 << 20

    def rows(batch):
        for i in range(4):
            if (batch["id"][0], i) == (1, 3):
                ray_jobs.die_once(folder)
            number = int(batch["id"][0]) * 4 + i
            yield {"basename": [f"s{number}"], "image": [bytes([number + 1]) * size], "score": [number or 0.5]}

    dataset = ray.data.range(3, override_num_blocks=3).map_batches(rows, batch_size=1)
    # Each row is then a block, which the task's writer has taken before the next is made.
    dataset.context.target_max_block_size = size // 2
    assert ferrosql.ray.write(dataset, "data") == 1
    expected = [{"basename": f"s{i}", "image": bytes([i + 1]) * size, "score": i or 0.5} for i in range(12)]
    assert os.path.exists("died")
    assert_holds(expected)
    writing.age()
    assert {path.split("-")[0] for path in fs.vacuum("data", delete=True).files} == {"shards/shard", "index/staged"}
    assert len(os.listdir("data/shards")) == 3
    assert_holds(expected)


def test_a_ray_dataset_becomes_a_layer_an_update_and_an_overwrite():
    rows = writing.begin(count=8)

    def embed(batch):
        vectors = np.outer(batch["sample_id"], [1, 2]).astype("float32")
        return {"sample_id": batch["sample_id"], "basename": batch["basename"], "vector": vectors}

    def read(text):
        return ferrosql.ray.read(text, rows_per_task=3)

    stale = read("FROM 'data'").map_batches(lambda batch: batch)
    ferrosql.ray.write(read("SELECT sample_id, basename FROM 'data'").map_batches(embed), "data", layer="vectors")
    assert writing.type_of("vector") == pa.list_(pa.float32(), 2)
    ferrosql.ray.write("SELECT sample_id, basename, 7 AS label FROM 'data' WHERE label = 0", "data", mode="update")
    rows = [row | {"label": row["label"] or 7, "vector": [i, 2 * i]} for i, row in enumerate(rows)]
    assert_holds(rows)
    with writing.refused(fs.ConflictError):
        ferrosql.ray.write(stale, "data", mode="overwrite")
    ferrosql.ray.write(read("FROM 'data' WHERE label = 7"), "data", mode="overwrite")
    assert_holds([row for row in rows if row["label"] == 7])


def test_tensors_of_several_shapes_keep_their_numbers_and_their_type():
    tensors = [np.arange(a * b, dtype="uint8").reshape(a, b) for a, b in [(2, 3), (1, 4), (3, 1), (2, 2), (2, 2)]]
    dataset = ray.data.range(2, override_num_blocks=2).map_batches(
        lambda batch: {"x": tensors[3:] if batch["id"][0] else tensors[:3]}, batch_size=1
    )
    ferrosql.ray.write(dataset, "data")
    assert writing.type_of("x") == pa.list_(pa.list_(pa.uint8()))
    assert [row["x"] for row in writing.read()] == [tensor.tolist() for tensor in tensors]


def test_many_rows_are_indexed_by_several_workers(s3):
    dataset = ray.data.range(150_000, override_num_blocks=6)
    ferrosql.ray.write(dataset, s3.url("long"), session=s3.session)
    fs.write(pa.table({"id": np.arange(150_000)}), "alone")
    assert s3.session.sql(f"FROM '{s3.url('long')}'").to_arrow() == writing.select("alone").to_arrow()
    parts = [path for path in s3.files("long") if path.startswith("index/")]
    assert len({path.rsplit("-")[-1] for path in parts}) == len(parts) == 2


def test_a_refused_write_raises_as_on_one_host_and_commits_nothing():
    writing.begin()
    with writing.refused(fs.ExistsError):
        ferrosql.ray.write("FROM 'data'", "data")
    with writing.refused(fs.ArgumentError, "label"):
        ferrosql.ray.write(ray.data.from_arrow(pa.table({"label": ["cat"]})), "data", mode="append")
    with pytest.raises(fs.UnsupportedError, match="'thing' holds Python objects"):
        ferrosql.ray.write(ray.data.from_items([{"thing": object()}]), "data", mode="append")
    with raises(fs.ArgumentError, "no columns"):
        ferrosql.ray.write(ray.data.from_items([]), "data", mode="overwrite")
    assert_holds(samples(0, 6))
