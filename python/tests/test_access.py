"""A dataset cannot read its user's other files."""

import shutil
import socket
from pathlib import Path

import pytest

import ferrosql as fs
from support.datasets import PART, SHARD, add_layer, edit_index, edit_manifest, read_manifest, write
from support.processes import run
from support.queries import column, rows, tuples

SECRET = b"hunter2"
READ = "SELECT image FROM 'downloads/data'"


@pytest.fixture
def root():
    """A dataset in `downloads`, and files outside that folder which its offsets would fit."""
    write("private", [{"image": SECRET}])
    Path("home/me/.ssh").mkdir(parents=True)
    Path("home/me/.ssh/key").write_bytes(SECRET * 500)
    return write("downloads/data", [{"image": b"x" * len(SECRET)}])


def assert_refused(error, text=READ):
    with pytest.raises(error) as caught:
        rows(text)
    assert SECRET.decode() not in str(caught.value)


@pytest.mark.parametrize(
    "shard",
    [
        "../../../home/me/.ssh/key",
        "{tmp}/home/me/.ssh/key",
        "{tmp}/private/" + SHARD,
        "file://{tmp}/private/" + SHARD,
        "../../../private/" + SHARD,
        "../../data/../../private/" + SHARD,
    ],
)
def test_a_shard_outside_the_parent_folder(root, tmp_path, shard):
    edit_index(root, shard=[shard.format(tmp=tmp_path)])
    assert_refused(fs.AccessError)
    assert column("SELECT basename FROM 'downloads/data'") == ["s0"]


def test_a_folder_whose_name_only_starts_like_the_parent(root):
    shutil.move("private", "downloads-private")
    edit_index(root, shard=[f"../../../downloads-private/{SHARD}"])
    assert_refused(fs.AccessError)


def test_a_neighbour_that_is_not_named_tar(root):
    shutil.copy(f"private/{SHARD}", "downloads/backup.bin")
    edit_index(root, shard=["../../backup.bin"])
    assert_refused(fs.AccessError)


def test_a_url_is_never_contacted(root):
    with socket.create_server(("127.0.0.1", 0)) as server:
        edit_index(root, shard=[f"http://127.0.0.1:{server.getsockname()[1]}/shard.tar"])
        assert_refused(fs.AccessError)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_link_to_a_file_that_is_no_tar(root, tmp_path):
    (root / SHARD).unlink()
    (root / SHARD).symlink_to(tmp_path / "home/me/.ssh/key")
    assert_refused(fs.Error)


@pytest.mark.parametrize("prefix", ["../..", "{tmp}"])
def test_an_index_part_outside_the_dataset(root, tmp_path, prefix):
    (entry,) = read_manifest(root)["index_shards"]
    edit_manifest(root, index_shards=[entry | {"path": f"{prefix.format(tmp=tmp_path)}/private/{PART}"}])
    assert_refused(fs.AccessError, "SELECT basename FROM 'downloads/data'")


@pytest.mark.parametrize("prefix", ["../..", "{tmp}"])
@pytest.mark.parametrize(("key", "path"), [("index", "index/extra.parquet"), ("shards_dir", "shards/extra/")])
def test_a_layer_outside_the_dataset(root, tmp_path, prefix, key, path):
    for dataset in ("private", root):
        add_layer(dataset, "extra", [(0, {"mask": SECRET})], ["mask"])
    (layer,) = read_manifest(root)["layers"]
    edit_manifest(root, layers=[layer | {key: f"{prefix.format(tmp=tmp_path)}/private/{path}"}])
    assert_refused(fs.AccessError, "SELECT mask FROM 'downloads/data'")


def test_a_session_can_allow_a_root(root, tmp_path):
    edit_index(root, shard=[f"../../../private/{SHARD}"])
    with pytest.raises(fs.AccessError, match="FERROSQL_ALLOW_ROOTS"):
        fs.Session(allow_roots=[tmp_path / "home"]).sql(READ).to_arrow()
    assert tuples(fs.Session(allow_roots=[tmp_path / "private"]).sql(READ)) == [(SECRET,)]


def test_the_environment_can_allow_a_root(root, tmp_path):
    edit_index(root, shard=[f"../../../private/{SHARD}"])
    script = "print(next(fs.sql(sys.argv[1]).rows())['image'].decode())"
    assert run(script, READ, env={"FERROSQL_ALLOW_ROOTS": str(tmp_path / "private")}) == SECRET.decode()
