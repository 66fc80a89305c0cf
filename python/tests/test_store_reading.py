"""Conformance: every store reads as local disk does."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support import datasets, model
from support.datasets import blob
from support.processes import run
from support.queries import column, measure, quoted, rows
from support.remote import images, publish
from support.stores import ALL, on
from support.writing import begin, begin_with_notes, either_origin, history, layers, raises, read, samples, table

pytestmark = on(*ALL)


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    root = tmp_path_factory.mktemp("untidy") / "data"
    model.build(root)
    return root


def test_queries_on_an_untidy_dataset_by_ferroload(store, untidy):
    url = store.upload(untidy)
    for text in (
        "SELECT * FROM {}",
        "SELECT count(*), sum(image_len), max(word) FROM {}",
        "SELECT label, count(*), sum(score) FROM {} GROUP BY label ORDER BY label",
        "SELECT sample_id, image, thumb FROM {} WHERE position BETWEEN 2830 AND 2840",
        "SELECT basename, thumb FROM {} WHERE word = 'élan' ORDER BY score, sample_id LIMIT 9",
        "SELECT image FROM {} WHERE label = 99",
    ):
        theirs, ours = (fs.sql(text.format(quoted(root))).to_arrow() for root in (untidy, url))
        assert ours.equals(theirs), text


@either_origin
def test_layers(store, origin):
    expected = begin_with_notes(origin)
    url = store.upload()
    assert read(url) == expected
    assert layers(url) == {"notes": 3}
    layer = rows(f"SELECT sample_id, mask FROM ferroload_layer({quoted(url)}, 'notes')")
    assert layer == [(i, blob(i, "mask")) for i in (0, 2, 4)]
    assert "note" not in fs.sql(f"FROM read_ferroload({quoted(url)}, layers => [])").schema.names
    assert column(f"SELECT sample_id FROM read_ferroload({quoted(url)}, lacking => 'notes')") == [1, 3, 5]
    assert fs.verify(url) == []


def test_versions_and_tags(store):
    begin()
    fs.tag("data", "first")
    fs.write(table(samples(6, 8)), "data", mode="append")
    fs.delete("data", "sample_id = 0")
    url = store.upload()
    assert [read(url, version) for version in (1, "first", 2)] == [samples(0, 6), samples(0, 6), samples(0, 8)]
    assert read(url) == samples(1, 8)
    assert history(root=url) == [1, 2, 3]
    assert history("tags", url) == [["first"] if store.can_list else [], [], []]
    assert fs.diff(url, "first") == fs.diff("data", "first")
    for missing in (4, "last"):
        with raises(fs.NotFoundError, missing):
            read(url, missing)


def test_the_newest_version_is_found_when_the_manifest_lags(store):
    begin()
    old = (datasets.snapshot("data"))["manifest.json"]
    for start in (6, 7):
        fs.write(table(samples(start, start + 1)), "data", mode="append")
    url = store.upload()
    store.put("data/manifest.json", old)
    assert read(url) == samples(0, 8 if store.can_list else 6)


def test_a_new_query_sees_a_new_version_and_an_old_query_does_not(store):
    begin()
    url = store.upload()
    query = fs.sql(f"SELECT image FROM {quoted(url)}")
    assert query.count() == 6
    fs.write(table(samples(10, 12)), "data", mode="overwrite")
    store.upload()
    assert read(url) == samples(10, 12)
    assert query.to_arrow()["image"].to_pylist() == [blob(i) for i in range(6)]


@pytest.mark.parametrize("name", ["with space", "é 写真", "a+b=c&d", "it's,(x);y", "deep/er/data.v1"])
def test_odd_characters_in_keys(store, name):
    expected = begin_with_notes()
    assert read(store.upload("data", name)) == expected


def test_each_way_to_name_a_dataset(store):
    expected = [blob(i) for i in range(4)]
    url, session = publish(store, table(samples(0, 4))), fs.Session()
    session.register("named", url)
    session.sql(f"CREATE EXTERNAL TABLE outside STORED AS ferroload LOCATION {quoted(url)}")
    for source in ("named", "outside", quoted(url + "/"), f"read_ferroload({quoted(url)})"):
        assert session.sql(f"SELECT image FROM {source}").to_arrow()["image"].to_pylist() == expected


def test_an_empty_dataset_and_empty_blobs(store):
    source = pa.table({"image": [b"", None, b"x"]})
    assert images(publish(store, source)) == [b"", None, b"x"]
    assert images(publish(store, source.slice(0, 0), name="empty")) == []


def test_a_join_with_a_local_dataset(store):
    url = publish(store, table(samples(0, 6)))
    fs.write(pa.table({"basename": ["s4", "s1"], "mask": [b"four", b"one"]}), "masks")
    text = f"SELECT image, mask FROM {quoted(url)} a JOIN 'masks' b USING (basename) ORDER BY a.sample_id"
    assert rows(text) == [(blob(1), b"one"), (blob(4), b"four")]


def test_references_travel_and_are_read_late(store):
    url = publish(store, table(samples(0, 6)))
    with measure() as io:
        references = fs.sql(f"SELECT image FROM read_ferroload({quoted(url)}, refs => true)").to_arrow()
    assert io.blobs == 0
    pq.write_table(references, "saved.parquet")
    session = fs.Session()
    session.register("saved", pq.read_table("saved.parquet"))
    assert session.sql(f"FROM {quoted(url)}").count() == 6
    expected = [blob(i) for i in range(6)]
    assert session.sql("SELECT ferroload_read(image) FROM saved").to_arrow()[0].to_pylist() == expected
    assert next(iter(fs.Loader(references, 6, output="numpy")))["image"] == expected
    fs.write(references, "copy")
    assert images("copy") == expected


def test_another_process_follows_references_only_to_roots_that_it_opened(store):
    url = publish(store, table(samples(0, 2)))
    pq.write_table(fs.sql(f"SELECT image FROM read_ferroload({quoted(url)}, refs => true)").to_arrow(), "saved.parquet")
    script = """
        import pyarrow.parquet as pq

        session = fs.Session()
        session.register("saved", pq.read_table("saved.parquet"))

        def follow():
            return session.sql("SELECT ferroload_read(image) FROM saved").to_arrow()[0][1].as_py()

        try:
            follow()
        except fs.AccessError:
            session.sql(f"FROM '{sys.argv[1]}'").count()
            print(follow())
    """
    assert run(script, url) == repr(blob(1))


def test_a_link_to_a_neighbour(store):
    begin()
    fs.write("SELECT * FROM 'data' WHERE label = 1", "subset", link=True)
    store.upload()
    assert images(store.upload("subset", "subset")) == [blob(1), blob(4)]


def test_a_missing_dataset(store):
    with raises(fs.NotFoundError, "absent"):
        read(store.url("absent"))


@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_damaged_shard_is_an_error_that_names_it(store, damage):
    url = publish(store, table(samples(0, 6)))
    (shard,) = store.shards()
    if damage == "missing":
        store.delete(shard)
    else:
        store.put(shard, store.get(shard)[:1500])
    name = shard.rpartition("/")[2]
    with raises(fs.NotFoundError if damage == "missing" else fs.CorruptError, name):
        images(url)
    assert any(name in problem for problem in fs.verify(url))
    assert column(f"SELECT count(label) FROM {quoted(url)}") == [6]


def test_verify_reads_the_store_and_not_the_cache(store):
    url = publish(store, table(samples(0, 6)))
    assert (len(images(url)), fs.verify(url)) == (6, [])
    (shard,) = store.shards()
    store.put(shard, store.get(shard).replace(b"image:3;", b"imagE:3;", 1))
    assert any(shard.rpartition("/")[2] in problem for problem in fs.verify(url))
