"""The disk cache is bounded and shared, and never serves bytes that the store would not."""

import hashlib
import random
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

import ferrosql as fs
from support import datasets
from support.processes import finish, run, start
from support.queries import measure
from support.remote import KB, MB, epoch, images, loader, noise, publish
from support.stores import REMOTE, on
from support.writing import raises

TARS = r"\.tar"
either_size = pytest.mark.parametrize(("count", "size"), [(600, 2 * KB), (24, 50 * KB)], ids=["small", "large"])

DIGEST_OF_AN_EPOCH = """
    import hashlib

    loader = fs.Loader(f"SELECT image FROM '{sys.argv[1]}'", 8, shuffle=True, seed=int(sys.argv[2]), output="numpy")
    print(hashlib.sha256(b"".join(sorted(image for batch in loader for image in batch["image"]))).hexdigest())
"""


def digest(source):
    return hashlib.sha256(b"".join(sorted(source["image"].to_pylist()))).hexdigest()


def cached_files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def disk_use(folder):
    return sum(min(stat.st_size, stat.st_blocks * 512) for stat in map(Path.stat, cached_files(folder)))


def shuffled(root, **options):
    return epoch(loader(root, shuffle=True, **options))


@either_size
def test_another_process_asks_once_per_shard_and_fetches_no_blob(store, count, size):
    source = noise(count, size)
    url = publish(store, source.slice(0, count // 2), source.slice(count // 2))
    shuffled(url)
    store.proxy.reset()
    assert run(DIGEST_OF_AN_EPOCH, url, 1) == digest(source)
    assert [request.method for request in store.proxy.requests(target=TARS)] == ["HEAD"] * 2


@pytest.mark.parametrize("limit", ["1GB", "1MB"])
def test_processes_fill_and_evict_at_once(store, cache_dir, limit):
    source = noise(1500, 2 * KB)
    url = publish(store, source)
    with ExitStack() as stack:
        env = {"FERROSQL_CACHE_SIZE": limit}
        readers = [stack.enter_context(start(DIGEST_OF_AN_EPOCH, url, seed, env=env)) for seed in range(2)]
        assert [finish(reader) for reader in readers] == [digest(source)] * 2
    if limit == "1MB":
        assert disk_use(cache_dir) <= 2 * MB
    else:
        store.proxy.reset()
        assert shuffled(url) == shuffled("data")
        assert store.proxy.received(TARS) == 0


def test_the_cache_stays_within_its_size_and_keeps_what_is_recent(store, cache_dir):
    session = fs.Session(cache_size=4 * MB)
    for number in range(8):
        url = publish(store, noise(20, 50 * KB, seed=number), name=f"data{number}")
        assert shuffled(url, session=session) == shuffled(f"data{number}")
        assert 0 < disk_use(cache_dir) <= 4 * MB * 1.1
    store.proxy.reset()
    shuffled(url, session=session)
    assert store.proxy.received(TARS) == 0


def test_a_blob_larger_than_the_cache(store, cache_dir):
    url = publish(store, noise(2, 3 * MB))
    assert shuffled(url, session=fs.Session(cache_size=MB)) == shuffled("data")
    assert disk_use(cache_dir) <= MB


@on(*REMOTE)
@either_size
def test_a_shard_that_was_replaced_is_never_served_stale(store, count, size):
    # ferroload gives the files the same names each time, and here the same sizes and offsets too.
    for seed in range(2):
        shutil.rmtree("data", ignore_errors=True)
        source = noise(count, size, seed=seed)
        url = store.upload(datasets.write("data", source.to_pylist()))
        assert shuffled(url) == shuffled("data")
        assert images(url) == source["image"].to_pylist()


@on("s3", "http")
def test_a_shard_that_is_replaced_during_an_epoch_is_not_mixed_with_the_old(store):
    old, new = (datasets.write(f"data{seed}", noise(200, 50 * KB, seed=seed).to_pylist()) for seed in range(2))
    url, replacement = store.upload(old), (new / datasets.SHARD).read_bytes()
    batches = loader(url, 4, shuffle=True)
    store.proxy.inject(lambda: store.put(f"data/{datasets.SHARD}", replacement), "GET", TARS, skip=20, times=1)
    served = []
    try:
        served += (image for batch in batches for image in batch["image"])
    except fs.Error as error:
        assert "shard-00000.tar" in str(error)
    assert any(set(served) <= set(images(root)) for root in (old, new))


def _flip(content, rng):
    changed = bytearray(content)
    for position in range(rng.randrange(500), len(content), 1000):
        changed[position] ^= 0x10
    return bytes(changed)


DAMAGES = {
    "flipped": _flip,
    "one byte flipped": lambda content, rng: content[:-700] + _flip(content[-700:], rng),
    "truncated": lambda content, rng: content[: len(content) // 2],
    "emptied": lambda content, rng: b"",
    "zeros at the end": lambda content, rng: content[: len(content) // 2].ljust(len(content), b"\0"),
}


@either_size
@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_files_are_never_served(store, cache_dir, count, size, damage):
    url, rng = publish(store, noise(count, size)), random.Random(0)
    expected = shuffled("data")
    assert shuffled(url) == expected
    assert disk_use(cache_dir) >= count * size
    for path in cached_files(cache_dir):
        path.write_bytes(DAMAGES[damage](path.read_bytes(), rng))
    assert shuffled(url) == expected


@either_size
def test_the_folder_may_be_deleted_between_epochs(store, cache_dir, count, size):
    url = publish(store, noise(count, size))
    ours, local = (loader(root, shuffle=True) for root in (url, "data"))
    for _ in range(2):
        assert epoch(ours) == epoch(local)
        shutil.rmtree(cache_dir, ignore_errors=True)


def test_eviction_spares_files_that_are_not_the_caches(store, cache_dir):
    cache_dir.mkdir(exist_ok=True)
    (cache_dir / "thesis.txt").write_text("precious")
    shuffled(publish(store, noise(60, 50 * KB)), session=fs.Session(cache_size=MB))
    assert (cache_dir / "thesis.txt").read_text() == "precious"


def test_cached_bytes_are_not_served_once_access_is_lost(store):
    url = publish(store, noise(4, 50 * KB))
    shuffled(url)
    store.proxy.inject(403, target=TARS)
    with raises(fs.AccessError, url):
        shuffled(url)


@pytest.mark.parametrize("by", ["variable", "option"])
def test_off(store, cache_dir, monkeypatch, by):
    if by == "variable":
        monkeypatch.setenv("FERROSQL_CACHE_SIZE", "0")
    session = fs.Session(cache_size=0) if by == "option" else fs
    batches = loader(publish(store, noise(8, 50 * KB)), shuffle=True, session=session)
    epoch(batches)
    with measure() as io:
        epoch(batches)
    assert io.bytes >= 8 * 50 * KB
    assert cached_files(cache_dir) == []


def test_the_option_cache_dir_wins_and_local_files_are_not_cached(store, cache_dir):
    url, session = publish(store, noise(8, 50 * KB)), fs.Session(cache_dir="mine")
    shuffled("data", session=session)
    assert cached_files("mine") == []
    shuffled(url, session=session)
    assert (disk_use("mine") >= 8 * 50 * KB, cached_files(cache_dir)) == (True, [])


def test_a_bad_size_is_named(store, monkeypatch):
    url = publish(store, noise(1, KB))
    with raises(fs.ArgumentError, "cache_size"):
        fs.Session(cache_size="plenty")
    monkeypatch.setenv("FERROSQL_CACHE_SIZE", "plenty")
    with raises(fs.ArgumentError, "FERROSQL_CACHE_SIZE"):
        images(url)
