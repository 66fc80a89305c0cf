"""Conformance: every store that can be written behaves as local disk does, and the others say that they cannot."""

from contextlib import ExitStack
from datetime import timedelta

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob
from support.operations import NEIGHBOURS, OPERATIONS
from support.processes import expect_line, finish, start
from support.queries import column, measure, quoted
from support.remote import MB, assert_stored, images, noise, publish
from support.stores import READ_ONLY, WRITABLE, on
from support.writing import begin, begin_with_notes, history, notes, raises, read, samples, table

writable = on(*WRITABLE)


@writable
def test_create(store):
    assert fs.write(table(samples(0, 6)), store.url()) == 1
    assert_stored(samples(0, 6), store)
    before = store.contents()
    with raises(fs.ExistsError, "data"):
        fs.write(table(samples(6, 7)), store.url())
    assert store.contents() == before


@writable
def test_create_refuses_other_files_but_not_a_name_that_merely_begins_alike(store):
    store.put("data/thesis.txt", b"precious")
    with raises(fs.ExistsError, "data"):
        fs.write(table(samples(0, 1)), store.url())
    assert store.contents() == {"thesis.txt": b"precious"}
    assert fs.write(table(samples(0, 1)), store.url("dat")) == 1


@writable
@pytest.mark.parametrize("name", ["with space", "é 写真", "a+b=c&d", "it's,(x);y"])
def test_odd_characters_in_keys(store, name):
    fs.write(table(samples(0, 2)), store.url(name))
    fs.write(table(samples(2, 3)), store.url(name), mode="append")
    assert fs.tag(store.url(name), "v1.0-rc_1") == 2
    assert history("tags", store.url(name)) == [[], ["v1.0-rc_1"]]
    assert_stored(samples(0, 3), store, name)


@writable
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "link append"])
def test_each_kind_of_commit(store, name):
    operation, old = OPERATIONS[name], begin_with_notes()
    url = store.upload()
    assert operation.run(url) == 3
    if operation.has_commit_id:
        assert operation.run(url) == 3
    assert (history(root=url), read(url, 2)) == ([1, 2, 3], old)
    assert_stored(operation.result(old), store)


@writable
@pytest.mark.parametrize("name", ["append", "delete"])
def test_a_commit_on_a_dataset_by_ferroload(store, name):
    operation, old = OPERATIONS[name], begin_with_notes("ferroload")
    assert operation.run(store.upload()) == 3
    assert read(store.url(), 2) == old
    assert_stored(operation.result(old), store)


@writable
def test_sql_writes(store):
    begin()
    session, url = fs.Session(), quoted(store.url())
    session.sql(f"COPY (SELECT * FROM 'data' WHERE sample_id < 2) TO {url} STORED AS ferroload")
    session.sql(
        f"COPY (SELECT * FROM 'data' WHERE sample_id >= 2) TO {url} STORED AS ferroload OPTIONS (mode 'append')"
    )
    assert_stored(samples(0, 6), store)


@writable
def test_a_large_shard_goes_up_in_parts(store):
    source = noise(17, MB + 1)
    fs.write(source, store.url())
    if store.proxy:
        parts = store.proxy.requests("PUT", r"\.tar\?(?!.*comp=blocklist)")
        assert len(parts) > 1
        assert sum(part.sent for part in parts) == store.files()[store.shards()[0].removeprefix("data/")]
    assert images(store.url()) == source["image"].to_pylist()
    assert fs.verify(store.download()) == []


@writable
def test_a_write_that_fails_leaves_no_file(store):
    url = publish(store, noise(1, 10))
    before, source = store.files(), noise(17, MB)

    def batches():
        yield from source.to_batches()
        raise ValueError("the source broke")

    with raises(Exception, "the source broke"):
        fs.write(pa.RecordBatchReader.from_batches(source.schema, batches()), url, mode="append")
    assert store.files() == before


@writable
def test_a_link_copies_nothing_and_pins_its_source(store):
    source, url = publish(store, table(NEIGHBOURS), name="neighbour"), store.url()
    with measure() as io:
        fs.write(f"FROM {quoted(source)}", url, link=True)
    assert (io.blobs, store.shards()) == (0, [])
    fs.write(table(samples(90, 91)), source, mode="overwrite")
    fs.vacuum(source, delete=True, keep_versions=1, older_than=timedelta(0))
    assert (read(url), fs.verify(url)) == (NEIGHBOURS, [])


@writable
def test_add_layer_continues_with_the_rows_that_it_lacks(store):
    url, seen = publish(store, table(samples(0, 4))), []

    def mirror(batch):
        seen.extend(batch["image"])
        return {"mirror": [image[::-1] for image in batch["image"]]}

    fs.add_layer(url, "mirrors", mirror, columns=["image"], key="one", output="numpy")
    fs.write(table(samples(4, 6)), url, mode="append")
    fs.add_layer(url, "mirrors", mirror, columns=["image"], key="one", output="numpy")
    assert seen == [blob(i) for i in range(6)]
    assert column(f"SELECT mirror FROM {quoted(url)}") == [image[::-1] for image in seen]


@writable
def test_tags(store):
    url = publish(store, table(samples(0, 2)), table(samples(2, 3)))
    assert fs.tag(url, "best", version=1) == 1
    with raises(fs.ExistsError, "best"):
        fs.tag(url, "best")
    assert read(url, "best") == samples(0, 2)
    assert fs.tag(url, "best", replace=True) == 2
    assert read(url, "best") == samples(0, 3)
    fs.untag(url, "best")
    assert history("tags", url) == [[], []]
    with raises(fs.NotFoundError, "best"):
        fs.untag(url, "best")


@writable
def test_vacuum_spares_young_files_tags_and_neighbours(store):
    url = store.url()
    for start_id in (0, 10, 20):
        fs.write(table(samples(start_id, start_id + 2)), url, mode="overwrite" if start_id else "create")
    fs.tag(url, "first", version=1)
    orphan = f"shards/shard-00000-{'0' * 32}.tar"
    store.put(f"data/{orphan}", b"left by a writer that died")
    store.put(f"data2/{orphan}", b"of another dataset")
    before = store.files()
    assert fs.vacuum(url, delete=True).files == []
    planned = fs.vacuum(url, keep_versions=1, older_than=timedelta(0))
    assert store.files() == before
    done = fs.vacuum(url, delete=True, keep_versions=1, older_than=timedelta(0))
    assert (done.files, done.versions) == (planned.files, [2])
    # Only a lock can tell that its writer is dead, and stores have none.
    assert (orphan in done.files) == (store.proxy is None)
    assert not set(done.files) & set(store.files())
    assert (len(store.shards()), len(store.shards("data2"))) == (3 if store.proxy else 2, 1)
    assert (history(root=url), read(url, "first")) == ([1, 3], samples(0, 2))
    assert_stored(samples(20, 22), store)


def race(script, url, count=3):
    """Starts the script in several processes at the same moment, and returns what they print."""
    opening = "\n        import pyarrow as pa; url, me = sys.argv[1:]; print('ready'); sys.stdin.readline()"
    with ExitStack() as stack:
        writers = [stack.enter_context(start(opening + script, url, number)) for number in range(count)]
        for writer in writers:
            expect_line(writer, "ready")
        for writer in writers:
            writer.stdin.write("\n")
            writer.stdin.flush()
        return [finish(writer) for writer in writers]


@writable
def test_concurrent_writers_lose_nothing(store):
    script = """
        try:
            fs.write(pa.table({"image": [b"first " + me.encode()]}), url)
            print("created")
        except (fs.ExistsError, fs.ConflictError):
            pass
        for turn in range(3):
            print(fs.write(pa.table({"image": [f"{me} {turn}".encode()]}), url, mode="append"))
    """
    outputs = [output.split() for output in race(script, store.url())]
    (creator,) = [me for me, output in enumerate(outputs) if "created" in output]
    landed = {
        int(v): f"{me} {turn}".encode() for me, output in enumerate(outputs) for turn, v in enumerate(output[-3:])
    }
    assert history(root=store.url()) == list(range(1, 11))
    assert images(store.url()) == [b"first %d" % creator, *(landed[version] for version in range(2, 11))]
    assert fs.verify(store.url()) == []


@on(*READ_ONLY)
def test_a_read_only_store_refuses_every_change_and_is_sent_none(store):
    begin_with_notes()
    url = store.upload()
    changes = [
        lambda: fs.write(table(samples(0, 1)), store.url("new")),
        lambda: fs.write(notes([1]), url, layer="more"),
        lambda: fs.tag(url, "best"),
        lambda: fs.vacuum(url, delete=True),
        lambda: fs.sync("data", store.url("new")),
        *(lambda name=name: OPERATIONS[name].run(url) for name in ("append", "add_layer", "delete", "restore")),
    ]
    for change in changes:
        with raises(fs.UnsupportedError, store.url("")[:-1]):
            change()
    assert store.proxy.requests("PUT|POST|DELETE") == []
