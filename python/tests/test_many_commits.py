"""After any number of small commits, a dataset costs about what one commit of its rows would."""

import random
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import read_manifest
from support.writing import age, assert_holds, begin, either_origin, files, keyed, read, samples, table

COMMITS = 200


def lists(root="data"):
    return [path for path in read_manifest(root)["extensions"]["ferrosql"]["files"] if "digests-" in path]


def sweep(root="data"):
    age(root)
    fs.vacuum(root, keep_versions=1, older_than=timedelta(0), delete=True)


def assert_every_shard_has_a_digest(root="data"):
    shards = sorted(Path(root, "shards").iterdir())
    for shard in shards:
        shard.write_bytes(shard.read_bytes()[:-1] + b"\1")
    problems = "\n".join(fs.verify(root))
    assert [shard.name for shard in shards if shard.name not in problems] == []


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("appended") / "data"
    for i in range(COMMITS):
        fs.write(table(samples(i, i + 1)), root, mode="append", commit_id=f"job {i}")
    return root


@pytest.fixture
def appended(original):
    shutil.copytree(original, "data")
    return samples(0, COMMITS)


def test_parts_stay_few_and_versions_small(appended):
    assert_holds(appended)
    assert len(read_manifest("data")["index_shards"]) < 16
    sizes = files()
    assert max(size for name, size in sizes.items() if name.startswith("versions/")) < 25_000
    assert 1 <= len(lists()) <= 2
    for version in (1, 7, 8, 9, 66, 131):
        assert read(version=version) == appended[:version]
        assert fs.verify("data", version=version) == []
    difference = fs.diff("data", 7)
    assert (difference.rows_added, difference.rows_changed) == (COMMITS - 7, 0)

    sweep()
    assert_holds(appended)
    assert [name for name in files() if "digests-" in name] == lists()
    assert_every_shard_has_a_digest()


def test_listed_digests_follow_a_delete_a_restore_a_link_and_a_sync(appended):
    fs.delete("data", "sample_id % 2 = 1")
    fs.restore("data", COMMITS)
    assert_holds(appended)
    fs.delete("data", "sample_id % 4 = 0")
    kept = [row for i, row in enumerate(appended) if i % 4]
    sweep()
    assert_holds(kept)

    fs.write("FROM 'data'", "subset", link=True)
    fs.sync("data", "copy")
    assert fs.sync("data", "copy").files == 0
    fs.sync("subset", "copied-subset")
    for root in ("copy", "copied-subset"):
        assert_holds(kept, root)
        assert_every_shard_has_a_digest(root)


def test_commit_ids_move_out_of_the_manifest_and_outlive_its_rows(appended):
    def versions(root):
        rows = table(appended[:1])
        return [fs.write(rows, root, mode="append", commit_id=f"job {i}") for i in (0, 70, 194, COMMITS - 1)]

    assert len(read_manifest("data")["extensions"]["ferrosql"]["commit_ids"]) <= 64
    fs.restore("data", 70)
    fs.write(table(appended[:2]), "data", mode="overwrite")
    sweep()
    fs.sync("data", "copy")
    for root in ("data", "copy"):
        assert versions(root) == [1, 71, 195, COMMITS]
        assert_holds(appended[:2], root)


def test_a_lost_list_is_reported_and_stops_no_query(appended):
    Path("data", lists()[0]).unlink()
    assert read() == appended
    assert any(lists()[0] in problem for problem in fs.verify("data"))

    fs.write(table(appended[:2]), "data", mode="overwrite")
    assert lists() == []
    assert_holds(appended[:2])


@either_origin
@pytest.mark.parametrize("seed", range(2))
def test_parts_whose_columns_drift_keep_their_values(origin, seed):
    draw, records = random.Random(seed), begin(origin)
    extra = {}
    for _ in range(40):
        if draw.random() < 0.2:
            extra = draw.choice([{}, {"score": 1}, {"score": 0.5}, {"note": "None"}, {"mask": b"m"}])
        added = [row | extra for row in samples(len(records), len(records) + draw.randint(1, 4))]
        fs.write(table(added), "data", mode="append")
        records += added
    assert len(read_manifest("data")["index_shards"]) < 25
    fs.write(keyed([7], label=pa.array([9])), "data", mode="update")
    records[7]["label"] = 9
    assert_holds(records)
