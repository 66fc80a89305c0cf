"""`fs.near_duplicates`: the clusters of brute force, and the jobs that they are for."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ferrosql as fs
from support import duck
from support.datasets import blob
from support.pictures import encode, photo
from support.processes import expect_line, finish, interrupt_at_work, start
from support.queries import measure, tuples


def brute_force(hashes, distance):
    """For each hash, the position of the first that a chain of near ones reaches."""
    clusters = np.full(len(hashes), -1)
    for first in range(len(hashes)):
        pending = [first] if clusters[first] < 0 else []
        clusters[pending] = first
        while pending:
            near = np.flatnonzero((np.bitwise_count(hashes ^ hashes[pending.pop()]) <= distance) & (clusters < 0))
            clusters[near] = first
            pending.extend(near)
    return clusters


def flips(rng, counts):
    """Numbers with exactly that many bits set."""
    ranks = rng.permuted(np.tile(np.arange(64), (len(counts), 1)), axis=1)
    return np.packbits(ranks < np.asarray(counts)[:, None], axis=1).view(np.uint64).ravel()


def uniform(rng, count):
    return rng.integers(0, 2**64, count, np.uint64)


KINDS = {
    "uniform": uniform,
    "few bits set": lambda rng, count: uniform(rng, count) & uniform(rng, count),
    "32 bits": lambda rng, count: uniform(rng, count) >> np.uint64(32),
    "equal halves": lambda rng, count: (uniform(rng, count) >> np.uint64(32)) * np.uint64(2**32 + 1),
    "crowds": lambda rng, count: rng.choice(uniform(rng, 20), count) ^ flips(rng, rng.integers(0, 12, count)),
}


def clusters_of(hashes, distance, **options):
    table = fs.near_duplicates(pa.table({"h": hashes}), "h", max_distance=distance, **options).to_arrow()
    return table["cluster"].to_pylist(), table["cluster_size"].to_pylist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("distance", [0, 1, 3, 8, 10])
def test_clusters_are_those_of_brute_force(kind, distance):
    rng = np.random.default_rng([distance, len(kind)])
    hashes = KINDS[kind](rng, 3000)
    # Chains whose links are just within the distance, or just beyond it.
    for _ in range(2):
        hashes = np.concatenate([hashes, hashes[-1500:] ^ flips(rng, distance + rng.integers(0, 2, 1500))])
    hashes = rng.permutation(hashes)
    expected = brute_force(hashes, distance)
    found = clusters_of(hashes, distance, session=fs.Session(threads=int(rng.choice([1, 2, 7, 40]))))
    assert found == (expected.tolist(), np.bincount(expected)[expected].tolist())


@pytest.mark.parametrize("distance", [20, 32, 63, 64])
@pytest.mark.parametrize("count", [0, 1, 2, 17, 300])
def test_few_hashes_and_large_distances(count, distance):
    hashes = uniform(np.random.default_rng(count), count)
    assert clusters_of(hashes, distance)[0] == brute_force(hashes, distance).tolist()


def test_every_planted_pair_is_found_among_many_hashes_and_a_crowd_of_equal_and_of_near_ones():
    rng = np.random.default_rng(0)
    originals = uniform(rng, 30_000)
    crowd = np.concatenate([np.zeros(100_000, np.uint64), flips(rng, [4] * 50_000)])
    clusters, sizes = clusters_of(np.concatenate([originals, originals ^ flips(rng, [8] * 30_000), crowd]), 8)
    assert clusters[:30_000] == clusters[30_000:60_000]
    assert len(set(clusters)) > 29_990
    assert (set(clusters[60_000:]), sizes[-1]) == ({60_000}, 150_000)


def test_signed_hashes_are_their_bits_and_null_is_near_to_nothing():
    signed = pa.array([None, -1, 0, 2**63 - 1, None, -(2**63), 0], pa.int64())
    expected = [0, 1, 2, 1, 4, 2, 2], [1, 2, 3, 2, 1, 3, 3]
    assert clusters_of(signed, 1) == clusters_of(signed.view(pa.uint64()), 1) == expected
    assert clusters_of(pa.nulls(2, pa.int64()), 64) == ([0, 1], [1, 1])


@pytest.fixture
def datasets():
    for name, hashes in {"train": [0, 0xFF00, 1, None, 3, None], "test": [0xFF01, -1, None]}.items():
        images = [blob(number, name) for number in range(len(hashes))]
        fs.write(pa.table({"image": images, "phash": hashes, "score": [1, 2, 9, 4, 5, 6][: len(hashes)]}), name)


def test_the_best_of_each_cluster_is_kept_and_only_its_blob_is_read(datasets):
    session = fs.Session()
    with measure() as read:
        session.register("clusters", fs.near_duplicates("FROM 'train'", "PHASH", max_distance=1))
    assert read.blobs == 0
    best = session.sql("SELECT DISTINCT ON (cluster) image FROM clusters ORDER BY cluster, score DESC")
    with measure() as read:
        assert tuples(best) == [(blob(number, "train"),) for number in (2, 1, 3, 5)]
    assert read.blobs == 4
    assert tuples(pickle.loads(pickle.dumps(best))) == tuples(best)
    assert [batch["image"] for batch in fs.Loader(best, 4)] == [[image for (image,) in tuples(best)]]
    with measure() as read:
        fs.write(best, "best", link=True)
    assert (read.blobs, tuples(fs.sql("SELECT image FROM 'best'"))) == (0, tuples(best))


def test_leaks_between_two_datasets(datasets):
    both = "SELECT 'train' AS side, image, phash FROM 'train' UNION ALL SELECT 'test', image, phash FROM 'test'"
    session = fs.Session()
    with measure() as read:
        session.register("clusters", fs.near_duplicates(both, "phash", max_distance=2))
        leaks = "side = 'train' AND cluster IN (SELECT cluster FROM clusters WHERE side = 'test')"
        assert tuples(session.sql(f"SELECT image FROM clusters WHERE {leaks}")) == [(blob(1, "train"),)]
    assert read.blobs == 1


def test_clusters_become_a_layer_and_keep_a_split_apart(datasets):
    clusters = fs.near_duplicates(
        "SELECT sample_id, basename, phash FROM 'train'", "phash", max_distance=1, name="twin"
    )
    for seed in range(5):
        sides = [set(side.to_arrow()["twin"].to_pylist()) for side in clusters.split(0.5, group="twin", seed=seed)]
        assert not sides[0] & sides[1]
    fs.write(clusters.to_arrow().drop_columns("phash"), "train", layer="twins")
    assert duck.fetch(duck.connect(), "SELECT twin FROM 'train'") == [(0,), (1,), (0,), (3,), (0,), (5,)]


def test_a_source_that_hashes_its_images_runs_once_and_keeps_none():
    pictures = [photo(200, 150, 1), photo(200, 150, 2), photo(200, 150, 1).resize((120, 90))]
    fs.write(pa.table({"image": [*map(encode, pictures), b"<html>"]}), "data")
    with measure() as read:
        clusters = fs.near_duplicates("SELECT image, image_phash(image) AS h FROM 'data'", "h")
        session = fs.Session()
        session.register("clusters", clusters)
        assert tuples(session.sql("SELECT cluster FROM clusters")) == [(0,), (1,), (0,), (3,)]
    assert read.blobs == 4
    assert "BlobFetchExec" in clusters.explain()
    assert clusters.to_arrow()["image"][3].as_py() == b"<html>"


def test_other_libraries_are_sources_and_the_result_can_be_read_again(datasets):
    frame = pd.DataFrame({"phash": pd.array([0xFF01, -1, None], "Int64")})
    for source in (duck.connect().sql("SELECT image, phash FROM 'test'"), frame):
        clusters = fs.near_duplicates(source, "phash", max_distance=64)
        assert clusters.to_arrow()["cluster"].to_pylist() == clusters.to_arrow()["cluster"].to_pylist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("SELECT 1 AS a, 2 AS b", {}, "no column 'h'; it has a, b"),
        ("SELECT 1.5 AS h", {}, "'h' must hold 64-bit integers, not Float64"),
        ("SELECT 'ff00' AS h", {}, "64-bit integers, not Utf8"),
        ('SELECT 1 AS h, 2 AS "Cluster_size"', {}, "'Cluster_size' already.*name="),
        ("SELECT 1 AS h", {"max_distance": -1}, "max_distance must be at least 0"),
        ("SELECT 1 AS h", {"max_distance": 65}, "max_distance must be at most 64"),
        ("SELECT 1 AS h", {"max_distance": 0.1}, "max_distance must be a whole number"),
        ("SELECT 1 AS h", {"name": ""}, "name must not be empty"),
    ],
)
def test_bad_arguments(source, options, message):
    with pytest.raises(fs.ArgumentError, match=message):
        fs.near_duplicates(source, "h", **options)


def test_ctrl_c_stops_the_work_and_its_threads():
    script = """
        import faulthandler, time
        import numpy as np, pyarrow as pa

        hashes = pa.table({"h": np.random.default_rng(0).integers(0, 2**63, 4_000_000)})
        # A miss ends here, and shows whether the call or its threads went on.
        faulthandler.dump_traceback_later(90, exit=True)
        try:
            print("running")
            fs.near_duplicates(hashes, "h", max_distance=18)
        except KeyboardInterrupt:
            # Until the process is idle, which it would not be for many minutes.
            while (used := time.process_time(), time.sleep(0.3), time.process_time() - used > 0.01)[2]:
                pass
            print("stopped")
    """
    with start(script) as process:
        expect_line(process, "running")
        interrupt_at_work(process, 2)
        assert finish(process) == "stopped"
