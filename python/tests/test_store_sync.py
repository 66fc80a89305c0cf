"""Copying a dataset with its history between stores."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import blob
from support.queries import quoted
from support.remote import MB, assert_stored, images, noise, publish
from support.stores import ALL, CLOUDS, WRITABLE, on
from support.writing import assert_holds, begin, begin_with_notes, either_origin, history, raises, read, samples, table


def begin_with_history():
    """Returns the rows of the versions 1 to 3, of which the first has a tag and a shard that the last lacks."""
    noted = begin_with_notes()
    fs.tag("data", "first", version=1)
    fs.write(table(samples(10, 13)), "data", mode="overwrite")
    return [samples(0, 6), noted, samples(10, 13)]


def assert_has_history(root, versions):
    assert [read(root, number) for number in history(root=root)] == versions
    assert [fs.verify(root, version=number) for number in history(root=root)] == [[]] * len(versions)


def flip_a_byte(content):
    assert b"image:3;" in content
    return content.replace(b"image:3;", b"imagE:3;", 1)


@on(*WRITABLE)
def test_up(store):
    versions = begin_with_history()
    copied = fs.sync("data", store.url())
    assert copied.version == 3
    shard_bytes = sum(len(store.get(shard)) for shard in store.shards())
    assert shard_bytes < copied.bytes <= sum(store.files().values())
    assert len(store.shards()) < copied.files <= len(store.files())
    assert_has_history(store.url(), versions)
    assert history("tags", store.url()) == [["first"], [], []]
    assert_stored(versions[-1], store)


@on(*ALL)
def test_down(store):
    versions = begin_with_history()
    assert fs.sync(store.upload(), "copy").version == 3
    assert_has_history("copy", versions)
    assert history("tags", "copy") == [["first"] if store.can_list else [], [], []]
    assert_holds(versions[-1], "copy")
    assert fs.write(table(samples(13, 14)), "copy", mode="append") == 4


@either_origin
def test_from_cloud_to_cloud_and_back(open_store, origin):
    expected, s3, azure = begin_with_notes(origin), open_store("s3"), open_store("azure")
    for source, target in (("data", s3.url()), (s3.url(), azure.url()), (azure.url(), "copy")):
        fs.sync(source, target)
    assert_holds(expected, "copy")


@on(*CLOUDS)
def test_a_large_shard_there_and_back(store):
    source = noise(17, MB + 1)
    fs.write(source, "data")
    fs.sync("data", store.url())
    fs.sync(store.url(), "copy")
    assert images("copy") == source["image"].to_pylist()


@on(*CLOUDS)
def test_only_missing_files_go_up(store):
    begin()
    fs.sync("data", store.url())
    old = store.shards()
    store.proxy.reset()
    again = fs.sync("data", store.url())
    assert (again.version, again.files, again.bytes) == (1, 0, 0)
    assert store.proxy.requests("PUT|POST", r"\.(tar|parquet)") == []

    fs.write(table(samples(6, 8)), "data", mode="append")
    assert fs.sync("data", store.url()).version == 2
    assert [store.proxy.requests("GET|PUT|POST", shard) for shard in old] == [[]]
    assert_stored(samples(0, 8), store)


@on("s3", "http")
def test_only_missing_files_come_down(store, no_cache):
    url = publish(store, table(samples(0, 6)))
    fs.sync(url, "copy")
    (old,) = store.shards()
    fs.write(table(samples(6, 8)), "data", mode="append")
    store.upload()
    store.proxy.reset()
    fs.sync(url, "copy")
    assert store.proxy.received(old) == 0
    assert_holds(samples(0, 8), "copy")


@on(*WRITABLE)
def test_a_file_that_the_copy_lost_or_has_in_part_is_sent_again(store):
    for start in (0, 3):
        fs.write(table(samples(start, start + 3)), "data", mode="append" if start else "create")
    fs.sync("data", store.url())
    lost, cut = store.shards()
    store.delete(lost)
    store.put(cut, store.get(cut)[:700])
    assert fs.sync("data", store.url()).files == 2
    assert_stored(samples(0, 6), store)


@on(*WRITABLE)
def test_damage_does_not_go_up(store):
    begin()
    (shard,) = Path("data").rglob("*.tar")
    sound = shard.read_bytes()
    shard.write_bytes(flip_a_byte(sound))
    with raises(fs.CorruptError, shard.name):
        fs.sync("data", store.url())
    with raises(fs.NotFoundError):
        read(store.url())
    shard.write_bytes(sound)
    fs.sync("data", store.url())
    assert_stored(samples(0, 6), store)


@on(*ALL)
def test_damage_does_not_come_down(store):
    url = publish(store, table(samples(0, 6)))
    (shard,) = store.shards()
    sound = store.get(shard)
    store.put(shard, flip_a_byte(sound))
    with raises(fs.CorruptError, Path(shard).name):
        fs.sync(url, "copy")
    with raises(fs.NotFoundError):
        read("copy")
    store.put(shard, sound)
    fs.sync(url, "copy")
    assert_holds(samples(0, 6), "copy")


def test_data_goes_first_and_the_manifest_last(store):
    begin_with_history()
    fs.sync("data", store.url())
    data, versions = (
        store.proxy.requests("PUT|POST", names) for names in (r"\.(tar|parquet)", r"/versions/v\d+\.json")
    )
    (manifest,) = store.proxy.requests("PUT", r"/manifest\.json")
    (newest,) = store.proxy.requests("PUT", r"/versions/v3\.json")
    assert max(request.answered for request in data) < newest.began
    assert max(request.answered for request in versions) < manifest.began


def test_a_sync_that_fails_at_any_put_shows_whole_versions_and_resumes(store):
    versions = begin_with_history()
    # The first write to a store may also probe it.
    fs.sync("data", store.url("first"))
    store.proxy.reset()
    fs.sync("data", store.url("whole"))
    for step in range(len(store.proxy.requests("PUT"))):
        name = f"copy{step}"
        store.proxy.reset()
        store.proxy.inject(403, "PUT", f"/{name}/", skip=step)
        with raises(fs.AccessError, name):
            fs.sync("data", store.url(name))
        arrived = [
            request.path for request in store.proxy.requests("PUT", rf"/{name}/.*\.tar") if request.status == 200
        ]
        store.proxy.reset()
        try:
            assert read(store.url(name)) in versions
        except fs.NotFoundError as error:
            assert "manifest.json" not in store.files(name), error
        fs.sync("data", store.url(name))
        assert not {request.path for request in store.proxy.requests("PUT")} & set(arrived)
        assert store.files(name) == store.files("whole")


@on(*WRITABLE)
def test_linked_shards_come_along(store):
    begin()
    fs.write("SELECT * FROM 'data' WHERE label = 1", "subset", link=True)
    expected = read("subset")
    fs.sync("subset", store.url("elsewhere/subset"))
    shutil.rmtree("data")
    url = store.url("elsewhere/subset")
    assert [shard.split("/")[2] for shard in store.shards("elsewhere/subset")] == ["shards"]
    assert fs.vacuum(url, delete=True, older_than=timedelta(0)).files == []
    assert (read(url), fs.verify(url)) == (expected, [])
    fs.sync(url, "back")
    assert_holds(expected, "back")


def test_a_link_in_a_store_comes_down_with_its_shards(store):
    fs.write(
        f"SELECT * FROM {quoted(publish(store, table(samples(0, 6))))} WHERE label = 1", store.url("subset"), link=True
    )
    fs.sync(store.url("subset"), "elsewhere/subset")
    assert images("elsewhere/subset") == [blob(1), blob(4)]
    assert fs.sync(store.url("subset"), "elsewhere/subset").files == 0


def test_expired_versions_are_left_out(store):
    versions = begin_with_history()
    fs.vacuum("data", delete=True, keep_versions=1, older_than=timedelta(0))
    fs.sync("data", store.url())
    assert_has_history(store.url(), [versions[0], versions[2]])


@on(*WRITABLE)
@pytest.mark.parametrize("target", ["another dataset", "diverged", "other files"])
def test_a_target_with_something_to_lose_is_refused(store, target):
    begin()
    if target == "other files":
        store.put("data/thesis.txt", b"precious")
    else:
        if target == "diverged":
            fs.sync("data", store.url())
        fs.write(table(samples(20, 21)), store.url(), mode="append" if target == "diverged" else "create")
    for start in (6, 7):
        fs.write(table(samples(start, start + 1)), "data", mode="append")
    before = store.contents()
    with raises(fs.ExistsError if target == "other files" else fs.ConflictError, "data"):
        fs.sync("data", store.url())
    assert store.contents() == before
