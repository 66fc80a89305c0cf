"""How many round trips and bytes the work takes, as the proxy counts them."""

import random

import pyarrow as pa
import pytest

import ferrosql as fs
from support.queries import column, measure, quoted
from support.remote import KB, epoch, ids, images, loader, noise, publish
from support.stores import REMOTE, on
from support.writing import begin_with_notes, samples, table

TARS = r"\.tar"
# Long beside the time between requests that are sent together, so that the proxy can tell the rounds apart.
DELAY = 0.4


def stored(size):
    """What a blob takes in a tar."""
    return 512 + size + -size % 512


@on("s3", "azure", "gcs", "http")
def test_opening_takes_two_rounds_whatever_the_history(store):
    begin_with_notes()
    for start in range(6, 12):
        fs.write(table(samples(start, start + 1)), "data", mode="append")
    url = store.upload()
    store.proxy.delay = DELAY
    assert "mask" in fs.sql(f"FROM {quoted(url)}").schema.names
    # Azure has no suffix ranges, so the layer's footer takes two.
    assert 1 <= store.proxy.rounds() <= (3 if url.startswith("az") else 2)
    assert store.proxy.requests(target=r"\.tar|part(-|%2D)") == []


def test_index_parts_are_read_together_and_no_shard_is_touched(store):
    url = publish(store, *(noise(3, 10, start) for start in range(0, 36, 3)))
    store.proxy.delay = DELAY
    assert column(f"SELECT sum(label) FROM {quoted(url)}") == [36]
    # Two to open; then sizes, footers and columns.
    assert store.proxy.rounds() <= 6
    assert store.proxy.requests(target=TARS) == []


@on("s3", "http")
def test_the_index_is_pruned_by_rows_and_by_columns(store):
    rng, count = random.Random(0), 100_000
    url = publish(store, pa.table({"position": range(count), "text": [rng.randbytes(50).hex() for _ in range(count)]}))
    size = sum(size for name, size in store.files().items() if name.endswith(".parquet"))
    for text in ("SELECT text FROM {} WHERE position BETWEEN 50000 AND 50009", "SELECT sum(position) FROM {}"):
        store.proxy.reset()
        assert column(text.format(quoted(url))) == column(text.format("'data'"))
        assert 0 < store.proxy.received() < 0.2 * size, text


@pytest.mark.parametrize("through", ["query", "loader"])
def test_one_percent_of_the_photos_moves_at_most_two_percent_of_the_bytes(store, through):
    source = noise(300, 110 * KB)
    text = f"SELECT image FROM {quoted(publish(store, source))} WHERE sample_id % 100 = 42"
    found = (
        column(text) if through == "query" else next(iter(fs.Loader(text, 3, shuffle=True, output="numpy")))["image"]
    )
    assert sorted(found) == sorted(source["image"].to_pylist()[42::100])
    assert store.proxy.received() <= 0.02 * sum(store.files().values())


def test_a_few_small_blobs_do_not_bring_their_shard(store):
    url = publish(store, noise(5000, 2 * KB))
    text = f"SELECT image FROM {quoted(url)} WHERE sample_id % 1000 = 7"
    assert len(column(text)) == len(epoch(fs.Loader(text, shuffle=True, output="numpy"))) == 5
    assert store.proxy.received(TARS) <= 2 * 1.2 * 5 * stored(2 * KB)


def test_neighbouring_blobs_come_in_few_requests(store, no_cache):
    source = noise(2000, 2 * KB)
    assert images(publish(store, source)) == source["image"].to_pylist()
    assert len(store.proxy.requests(target=TARS)) <= 20
    assert store.proxy.received(TARS) <= 1.2 * 2000 * stored(2 * KB)


@pytest.mark.parametrize("through", ["query", "loader"])
def test_distant_blobs_are_fetched_together(store, through):
    text = f"SELECT image FROM {quoted(publish(store, noise(128, 110 * KB)))} WHERE sample_id % 8 = 0"
    store.proxy.delay = DELAY
    found = column(text) if through == "query" else epoch(fs.Loader(text, 1, shuffle=True, output="numpy"))
    assert len(found) == 16
    assert store.proxy.most_at_once() >= 8


# Up to 256 small blobs get a request each, so that the first batches need not wait for the cache.
@on(*REMOTE)
@pytest.mark.parametrize(
    ("count", "size", "most_requests"), [(3000, 2 * KB, 256 + 10), (60, 110 * KB, 66)], ids=["2K", "110K"]
)
def test_an_epoch_moves_little_more_than_it_needs_and_the_next_nothing(store, count, size, most_requests):
    url = publish(store, *(noise(count // 3, size, start) for start in range(0, count, count // 3)))
    batches = loader(url, 20, shuffle=True)
    assert sorted(ids(batches)) == list(range(count))
    assert count * size <= store.proxy.received(TARS) <= store.proxy.received() <= 1.2 * count * stored(size)
    assert len(store.proxy.requests(target=TARS)) <= most_requests
    store.proxy.reset()
    with measure() as io:
        assert sorted(ids(batches)) == list(range(count))
    assert (store.proxy.log, io.requests, io.bytes, io.blobs) == ([], 0, 0, count)


def test_without_a_cache_small_blobs_still_move_once(store, no_cache):
    url = publish(store, noise(300, 2 * KB))
    assert epoch(loader(url, shuffle=True)) == epoch(loader("data", shuffle=True))
    assert store.proxy.received(TARS) <= 1.2 * 300 * stored(2 * KB)


def test_io_stats_count_what_the_proxy_does(store):
    url = publish(store, noise(30, 110 * KB))
    with measure() as io:
        assert len(column(f"SELECT image FROM {quoted(url)} WHERE sample_id % 10 = 0")) == 3
    assert (io.blobs, io.blob_bytes) == (3, 3 * 110 * KB)
    assert len(store.proxy.requests("GET", TARS)) <= io.requests <= len(store.proxy.log)
    assert store.proxy.received(TARS) <= io.bytes <= store.proxy.received()


def test_an_append_sends_only_what_is_new(store):
    url = publish(store, noise(30, 110 * KB))
    fs.write(noise(1, KB, 30), url, mode="append")
    assert sum(request.sent + request.received for request in store.proxy.log) < 100 * KB
