"""`state_dict` and `load_state_dict`."""

import json
import shutil
import time

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write
from support.loading import first, ids, resumed, saved
from support.pictures import encode, photo
from support.queries import measure

ALL = "SELECT sample_id, image FROM 'data'"


@pytest.fixture
def data():
    write("data", numbered(50))


def loader(source=ALL, **options):
    return fs.Loader(source, **{"batch_size": 8, "shuffle": True, "output": "numpy"} | options)


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"weights": "label"}, {"transform": dict}], ids=str)
def test_stopping_and_resuming_gives_the_uninterrupted_sequence(options):
    write("data", [{"image": encode(photo(40, 30, i)), "label": i % 3} for i in range(30)])

    def make():
        decode = {"image": fs.Image(6, crop="random", flip=True)}
        return loader("SELECT image, label FROM 'data'", decode=decode, **options)

    whole = make()
    expected = [pixels for _ in range(6) for pixels in ids(whole, "image")]
    served, state = [], saved(make())
    for count in (1, 0, 2, 1, 4, 9, 3, 2):
        part = resumed(make(), state)
        served += ids(first(part, count), "image")
        state = saved(part)
    assert len(served) > 90
    assert served == expected[: len(served)]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("sees_the_end", [False, True])
def test_after_an_epochs_last_batch_later_epochs_are_whole(data, drop_last, sees_the_end):
    whole, stopped = loader(drop_last=drop_last), loader(drop_last=drop_last)
    epochs = [ids(whole) for _ in range(3)]
    first(stopped, len(stopped) + sees_the_end)
    counted, same, following = (resumed(loader(drop_last=drop_last), saved(stopped)) for _ in range(3))
    assert (counted.epoch, ids(counted), ids(counted)) == (1, *epochs[1:])
    same.set_epoch(0)
    assert (ids(same), ids(same)) == ([], epochs[1])
    following.set_epoch(1)
    assert ids(following) == epochs[1]


def test_set_epoch_keeps_the_restored_position_only_for_the_restored_epoch(data):
    whole, stopped = loader(), loader()
    epochs = [ids(whole) for _ in range(3)]
    stopped.set_epoch(1)
    first(stopped, 2)
    for epoch, expected in [(1, epochs[1][16:]), (2, epochs[2]), (0, epochs[0])]:
        again = resumed(loader(), saved(stopped))
        again.set_epoch(epoch)
        assert ids(again) == expected
    assert len(again) == 7


def test_batches_made_ahead_do_not_count(data):
    stopped = loader(transform=dict)
    batches = iter(stopped)
    next(batches)
    time.sleep(0.2)
    assert ids(resumed(loader(), saved(stopped))) == ids(batches)


def test_the_state_is_small_and_resuming_reads_only_the_remaining_rows():
    write("data", numbered(3000))
    stopped = loader(batch_size=500, threads=1)
    list(stopped)
    state = saved(stopped) | {"position": 2990}
    assert len(json.dumps(state)) < 250
    with measure() as read:
        assert len(ids(resumed(loader(), state))) == 10
    assert read.blobs == 10


def test_a_dataset_may_move(data):
    stopped = loader()
    batches = iter(stopped)
    next(batches)
    shutil.copytree("data", "elsewhere/data")
    assert ids(resumed(loader(ALL.replace("data", "elsewhere/data")), saved(stopped))) == ids(batches)


def through(statement):
    def source():
        session = fs.Session()
        statement(session)
        return session.sql("SELECT * FROM photos")

    return source


GROWING = {
    "text": lambda: "FROM 'data'",
    "expression": lambda: "SELECT sample_id, coalesce(image, image) AS image, md5(image) AS digest FROM 'data'",
    "random": lambda: ALL + " ORDER BY random() LIMIT 30",
    "join": lambda: "SELECT a.* FROM 'data' a JOIN read_ferroload('data', version => 1) b USING (sample_id)",
    "split": lambda: fs.sql(ALL).split(0.2, stratify="label")[0],
    "registered": through(lambda session: session.register("Photos", "data")),
    "registered query": through(lambda session: session.register("photos", fs.sql(ALL))),
    "view": through(lambda session: session.sql("CREATE VIEW photos AS FROM 'data'")),
    "external": through(
        lambda session: session.sql("CREATE EXTERNAL TABLE photos STORED AS ferroload LOCATION 'data'")
    ),
}


def rows_of(numbers, **more):
    return pa.table({"image": [blob(i) for i in numbers], "label": [i % 3 for i in numbers], **more})


@pytest.mark.parametrize("source", GROWING)
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_run_stays_on_the_version_that_it_began_on(source, mode):
    fs.write(rows_of(range(50)), "data")
    stopped = loader(GROWING[source]())
    batches = iter(stopped)
    next(batches)
    state = saved(stopped)
    expected = [ids(batches), ids(stopped)]
    fs.write(rows_of(range(100, 170), note=["new"] * 70), "data", mode=mode)

    again = resumed(loader(GROWING[source]()), state)
    assert (saved(again), len(again)) == (state, len(stopped))
    rest = list(again)
    assert [ids(rest), ids(again)] == expected
    assert [image for batch in rest for image in batch["image"]] == [blob(i) for i in expected[0]]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"source": ALL + " WHERE label > 0"}, "different list of rows"),
        ({"source": ALL + " ORDER BY sample_id DESC"}, "different list of rows"),
        ({"source": "SELECT sample_id, image FROM 'other'"}, "different list of rows"),
        ({"source": pa.table({"sample_id": range(50)})}, "different list of rows"),
        ({"shuffle": False}, "shuffle=True"),
        ({"seed": 1}, "seed=0"),
        ({"weights": "sample_id"}, "weights=None"),
    ],
    ids=range(7),
)
def test_a_state_of_other_rows_or_another_shuffle_is_refused(data, changed, message):
    write("other", numbered(50, start=1))
    other = loader(**changed)
    with pytest.raises(fs.ArgumentError, match=message):
        other.load_state_dict(saved(loader()))
    assert ids(other) == ids(loader(**changed))


@pytest.mark.parametrize("damage", [{"position": 51}, {"epoch": -1}, {"versions": "1"}, {"format": 2}, None], ids=str)
def test_a_damaged_state_is_refused(data, damage):
    with pytest.raises(fs.ArgumentError, match="state"):
        loader().load_state_dict(damage and saved(loader()) | damage)
