"""Versions of a dataset that ferroload changes in place."""

import pytest

import ferrosql as fs
from support.datasets import add_layer, blob, numbered, write
from support.queries import column, rows, tuples


@pytest.mark.parametrize("option", ["version => 2", "version => 'no-such-tag'", "layers => ['no-such-layer']"])
def test_a_missing_version_tag_or_layer_is_not_found(option):
    write("data", numbered(1))
    with pytest.raises(fs.NotFoundError, match=r"2|no-such"):
        rows(f"SELECT * FROM read_ferroload('data', {option})")


def test_a_tag_is_not_a_path(tmp_path):
    write("data", numbered(1))
    (tmp_path / "data/tags").mkdir()
    (tmp_path / "outside.json").write_text('{"version": 1}')
    with pytest.raises(fs.Error):
        rows("SELECT * FROM read_ferroload('data', version => '../../outside')")


def test_versions_sort_as_numbers():
    write("data", numbered(1))
    for i in range(11):
        add_layer("data", f"layer{i}", [(0, {f"v{i}": i})])
    assert column("SELECT version FROM ferroload_versions('data')") == list(range(1, 13))
    assert column("SELECT v10 FROM 'data'") == [10]


def test_a_layer_that_has_grown_in_place_is_an_error_only_for_its_columns():
    write("data", numbered(2))
    add_layer("data", "steady", [(0, {"a": 1})])
    add_layer("data", "growing", [(0, {"b": 1})])
    add_layer("data", "growing", [(1, {"b": 2})])
    assert column("SELECT b FROM 'data'") == [1, 2]
    assert rows("SELECT image, a FROM read_ferroload('data', version => 3)") == [(blob(0), 1), (blob(1), None)]
    for text in ("SELECT b FROM {}", "SELECT count(b) FROM {}", "SELECT sample_id FROM {} WHERE b = 2"):
        with pytest.raises(fs.Error, match="growing"):
            rows(text.format("read_ferroload('data', version => 3)"))


def test_versions_left_by_an_earlier_dataset_are_ignored():
    write("data", numbered(5))
    add_layer("data", "old", [(0, {"caption": "stale"})])
    assert column("SELECT caption FROM 'data' LIMIT 1") == ["stale"]
    write("data", [{"image": b"new"}])
    assert rows("SELECT * FROM 'data'") == [(0, "s0", b"new", 3)]
    assert rows("SELECT version, rows FROM ferroload_versions('data')") == [(1, 1)]
    with pytest.raises(fs.NotFoundError):
        rows("SELECT * FROM read_ferroload('data', version => 2)")


def test_a_query_stays_on_its_version_and_a_new_one_sees_the_head():
    write("data", [{"image": b"a"}])
    earlier = fs.sql("SELECT * FROM 'data'")
    add_layer("data", "extra", [(0, {"v": 7})])
    assert tuples(earlier) == [(0, "s0", b"a", 1)]
    assert rows("SELECT * FROM 'data'") == [(0, "s0", b"a", 1, 7)]


def test_nothing_cached_outlives_a_rewritten_file():
    write("data", numbered(3))
    add_layer("data", "extra", [(0, {"v": 1})])
    assert column("SELECT v FROM 'data'") == [1, None, None]
    add_layer("data", "extra", [(0, {"v": 2}), (2, {"v": 3})])
    assert column("SELECT v FROM 'data'") == [2, None, 3]
