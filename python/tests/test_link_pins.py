"""A link tags the owners of its shards, so that `vacuum` spares them."""

import shutil
from pathlib import Path

import pytest

import ferrosql as fs
from support.linking import link, pins, purge
from support.pausing import paused_write
from support.writing import (
    age,
    assert_holds,
    begin,
    begin_with_notes,
    either_origin,
    history,
    raises,
    samples,
    select,
    table,
    unchanged,
)


def test_a_link_of_a_link_needs_only_the_owner_of_the_shards():
    old = begin_with_notes()
    link("SELECT * FROM 'data' WHERE sample_id > 0", "middle")
    link("SELECT * FROM 'middle' ORDER BY sample_id DESC")
    shutil.rmtree("middle")
    assert_holds(old[:0:-1], "subset")
    purge("data")
    assert_holds(old[:0:-1], "subset")


def test_a_link_of_a_link_tags_the_owner_itself():
    old = begin()
    link("FROM 'data'", "middle", pin=False)
    link("FROM 'middle'")
    assert pins() == [1]
    purge("data")
    assert_holds(old, "subset")


@either_origin
def test_a_dataset_reordered_in_place_survives_the_expiry_of_its_past(origin):
    old = begin_with_notes(origin)
    assert link("SELECT * FROM 'data' ORDER BY sample_id DESC", "data", mode="overwrite") == 3
    age()
    fs.vacuum("data", delete=True, keep_versions=1)
    assert_holds(old[::-1])


@either_origin
def test_vacuum_of_the_source_spares_what_is_linked(origin):
    old = begin_with_notes(origin)
    link("FROM 'data'")
    purge("data")
    assert_holds(old, "subset")


def test_the_tag_is_on_a_version_that_has_the_shards():
    old = begin()
    planned = fs.sql("FROM 'data'")
    fs.write(table(samples(10, 12)), "data", mode="overwrite")
    link(planned)
    link("FROM read_ferroload('data', version => 1)", "second")
    assert pins() == [1]
    purge("data")
    assert_holds(old, "subset")


def test_a_later_link_does_not_release_an_earlier_one():
    old = begin()
    link("FROM 'data'")
    fs.write(table(samples(10, 12)), "data", mode="overwrite")
    link("FROM 'data'", mode="append")
    purge("data")
    assert_holds(old + samples(10, 12), "subset")


@pytest.mark.parametrize("rival_links", [False, True])
def test_a_link_that_conflicts_leaves_no_tag_and_takes_none_away(rival_links):
    old = begin()
    references = fs.sql("FROM read_ferroload('data', refs => true)").to_arrow()
    with paused_write(references, "subset", link=True) as end:
        fs.write("FROM 'data'", "subset", link=rival_links)
        with pytest.raises(fs.ExistsError):
            end()
    assert len(history("tags")[0]) == rival_links
    purge("data")
    assert_holds(old, "subset")


def test_repeated_links_share_one_tag():
    begin()
    for _ in range(2):
        link("FROM 'data'", mode="append")
    assert len(history("tags")[0]) == 1


def test_a_source_that_cannot_be_tagged_needs_pin_false():
    old = begin()
    # Permissions would not stop root.
    Path("data/tags").write_text("in the way")
    with raises(fs.Error, "pin"):
        link("FROM 'data'")
    with pytest.raises(fs.NotFoundError):
        select("subset")
    with unchanged():
        link("FROM 'data'", pin=False)
    Path("data/tags").unlink()
    assert_holds(old, "subset")
