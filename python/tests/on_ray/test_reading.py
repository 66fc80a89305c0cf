from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import ray

import ferrosql as fs
import ferrosql.ray
from support import writing
from support.servers import SECRET_KEY
from support.writing import raises


def arrow(dataset):
    return pa.concat_tables(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


def test_a_scan_is_read_and_decoded_by_the_workers_on_the_version_that_was_planned(s3, flowers):
    half = s3.session.sql(f"SELECT sample_id, basename, 1.5 AS score FROM '{flowers}' WHERE sample_id % 2 = 0")
    fs.write(half, flowers, layer="scores")
    query = s3.session.sql(f"SELECT score, image, image AS jpeg, basename FROM '{flowers}' WHERE label <> 1")
    decode, before = {"image": fs.Image(16, "center", return_box=True)}, fs.io_stats().blobs
    dataset = ferrosql.ray.read(query, decode=decode, rows_per_task=5)
    fs.delete(flowers, "label = 0", session=s3.session)
    nodes = dataset.add_column("node", lambda rows: ray.get_runtime_context().get_node_id()).materialize()
    assert fs.io_stats().blobs == before

    batch = nodes.take_batch(99)
    assert len(set(batch["node"])) == 2
    expected = next(iter(fs.Loader(query, 99, decode=decode, fill={"score": 0}, output="numpy")))
    for name in ("image", "image_box", "basename"):
        assert np.array_equal(batch[name], expected[name])
    assert list(batch["jpeg"]) == expected["jpeg"]
    assert arrow(dataset.select_columns(["score"])) == query.to_arrow().select(["score"])


def test_ray_s_own_projections_and_counts_read_no_blob():
    writing.begin(count=9)
    dataset = ferrosql.ray.read("FROM 'data' WHERE label > 0", decode={"image": fs.Image(8)}, rows_per_task=4)
    for shard in Path("data/shards").iterdir():
        shard.unlink()
    assert dataset.count() == 6
    assert arrow(dataset.select_columns(["label"]))["label"].to_pylist() == [1, 2] * 3
    with pytest.raises(fs.NotFoundError):
        dataset.materialize()


def test_other_queries_run_once_and_off_the_driver(s3, flowers):
    session = fs.Session(storage_options=dict(s3.session._settings.storage.options))
    session.register("names", pa.table({"label": [0, 2], "word": ["a", "b"]}))
    text = f"SELECT md5(image) AS digest, image, word FROM '{flowers}' JOIN names USING (label) ORDER BY sha256(image)"
    query, before = session.sql(text), fs.io_stats().blobs
    rows = arrow(ferrosql.ray.read(query, rows_per_task=7))
    assert fs.io_stats().blobs == before
    assert rows.to_pylist() == query.to_arrow().to_pylist()

    drawn = ferrosql.ray.read(f"SELECT random() AS x FROM '{flowers}'", session=s3.session, rows_per_task=5)
    assert len(set(arrow(drawn)["x"].to_pylist())) == drawn.count() == 24
    empty = ferrosql.ray.read(f"SELECT image FROM '{flowers}' WHERE 1 = 2", session=s3.session)
    assert (empty.take_all(), empty.columns()) == ([], ["image"])


def test_clusters_are_read_with_the_options_of_their_session(s3, flowers):
    clusters = fs.near_duplicates(s3.session.sql(f"SELECT image, sample_id FROM '{flowers}'"), "sample_id")
    assert arrow(ferrosql.ray.read(clusters)) == clusters.to_arrow()


def test_references_from_another_engine_and_links_under_allow_roots():
    rows = writing.begin(root="far/away/source")
    session = fs.Session(allow_roots=["far"])
    fs.write("FROM 'far/away/source'", "near/subset", link=True, session=session)
    references = session.sql("SELECT image FROM read_ferroload('near/subset', refs => true)").to_arrow()
    before = fs.io_stats().blobs
    for source in (references, "SELECT image FROM 'near/subset'"):
        dataset = ferrosql.ray.read(source, session=session, rows_per_task=4)
        assert arrow(dataset)["image"].to_pylist() == [row["image"] for row in rows]
    assert fs.io_stats().blobs == before
    with pytest.raises(fs.AccessError):
        ferrosql.ray.read("SELECT image FROM 'near/subset'").materialize()


def test_images_of_any_size_and_those_that_do_not_decode(photos):
    rows = fs.read_folder(photos).to_arrow().to_pylist()[:6]
    rows[2]["image"] = b"<html>"
    fs.write(writing.table(rows), "data")
    text, decode = "SELECT image, sample_id FROM 'data'", {"image": fs.Image(layout="hwc")}
    kept = ferrosql.ray.read(text, decode=decode, on_error="skip").take_all()
    assert [(row["sample_id"], row["image"].shape) for row in kept] == [
        (i, (40, 48 + 3 * i, 3)) for i in (0, 1, 3, 4, 5)
    ]
    with raises(fs.DecodeError, "sample 2"):
        ferrosql.ray.read(text, decode=decode).materialize()


def test_mistakes_are_refused_on_the_driver():
    writing.begin()
    for options, word in [
        ({"decode": {"picture": fs.Image()}}, "picture"),
        ({"decode": ["image"]}, "decode"),
        ({"num_cpus": -1}, "num_cpus"),
        ({"rows_per_task": 0}, "rows_per_task"),
        ({"on_error": "ignore"}, "on_error"),
    ]:
        with raises(fs.ArgumentError, word):
            ferrosql.ray.read("FROM 'data'", **options)


def test_no_secret_is_shown(s3, flowers):
    dataset = ferrosql.ray.read(f"FROM '{flowers}'", session=s3.session)
    assert SECRET_KEY not in repr(dataset) + repr(vars(dataset._logical_plan.dag.datasource.pieces))
