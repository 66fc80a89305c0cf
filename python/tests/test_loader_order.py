"""Order and augmentation depend on the seed, the epoch and the position alone."""

import itertools
from collections import Counter

import numpy as np
import pytest

import ferrosql as fs
from support.datasets import blob, numbered, write, write_parts
from support.pictures import encode, photo

ALL = "SELECT sample_id FROM 'data'"


@pytest.fixture(autouse=True)
def _dataset(_work_in_tmp_path):
    write_parts("data", [numbered(250, start) for start in range(0, 1000, 250)])


def loader(text=ALL, **options):
    return fs.Loader(text, **{"batch_size": 64, "shuffle": True, "output": "numpy"} | options)


def epoch(batches, name="sample_id"):
    return [value for batch in batches for value in batch[name].tolist()]


@pytest.mark.parametrize(
    ("clause", "ids"),
    [
        ("", range(1000)),
        ("ORDER BY sample_id DESC", range(999, -1, -1)),
        ("LIMIT 300", range(300)),
        ("ORDER BY label LIMIT 200", range(0, 600, 3)),
    ],
)
def test_without_shuffling_every_epoch_has_the_order_of_the_query(clause, ids):
    ordered = loader(f"{ALL} {clause}", shuffle=False)
    assert epoch(ordered) == epoch(ordered) == list(ids)


@pytest.mark.parametrize("count", [1, 2, 3, 63, 64, 65, 257, 1000])
def test_a_shuffle_serves_each_row_once_with_its_own_blob(count):
    batches = list(loader(f"SELECT sample_id, image FROM 'data' LIMIT {count}"))
    assert sorted(epoch(batches)) == list(range(count))
    assert [image for batch in batches for image in batch["image"]] == [blob(i) for i in epoch(batches)]


def test_every_seed_and_epoch_has_its_own_order():
    orders = {tuple(epoch(shuffled)) for shuffled in (loader(seed=seed) for seed in range(3)) for _ in range(3)}
    assert len(orders) == 9


def test_order_ignores_batch_size_and_threads():
    assert epoch(loader(seed=5, batch_size=7, threads=1)) == epoch(loader(seed=5, batch_size=500, threads=3))


def test_set_epoch_chooses_the_next_epoch_and_counting_goes_on_from_there():
    counted, chosen = loader(), loader()
    orders = [epoch(counted) for _ in range(4)]
    chosen.set_epoch(2)
    assert [epoch(chosen), epoch(chosen)] == orders[2:]
    chosen.set_epoch(0)
    assert epoch(chosen) == orders[0]


def test_an_epoch_cut_short_still_counts():
    whole, cut = loader(), loader()
    for _ in range(3):
        assert epoch(itertools.islice(cut, 1)) == epoch(whole)[:64]
    assert epoch(cut) == epoch(whole)


def test_an_iterator_that_is_dropped_unused_costs_no_epoch():
    whole, probed = loader(), loader()
    iter(probed)
    earlier, later = iter(probed), iter(probed)
    assert [epoch(later), epoch(earlier)][::-1] == [epoch(whole), epoch(whole)]


def test_drop_last_drops_other_rows_each_epoch():
    shuffled = loader(drop_last=True)
    first, second = set(epoch(shuffled)), set(epoch(shuffled))
    assert len(first) == len(second) == 960
    assert first != second


def test_rows_stored_in_class_order_are_mixed_from_the_first_batch():
    for batch in loader("SELECT sample_id // 250 AS class FROM 'data'", batch_size=100):
        assert set(batch["class"].tolist()) == {0, 1, 2, 3}


def test_neighbours_are_parted_without_a_pattern():
    order = np.array(epoch(loader()))
    assert abs(np.corrcoef(order, np.arange(1000))[0, 1]) < 0.15
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.15
    assert max(Counter(np.diff(order).tolist()).values()) < 12


def test_every_order_of_a_few_rows_is_about_as_likely():
    shuffled = loader(ALL + " LIMIT 4")
    counts = Counter(tuple(epoch(shuffled)) for _ in range(1200))
    chi_squared = sum((counts[order] - 50) ** 2 / 50 for order in itertools.permutations(range(4)))
    # A uniform shuffle exceeds this about once in 20,000 tries.
    assert chi_squared < 60


def test_a_random_sample_is_drawn_once():
    sample = loader(ALL + " ORDER BY random() LIMIT 50")
    first = epoch(sample)
    assert len(set(first)) == 50
    assert set(epoch(sample)) == set(first)


def test_a_query_that_states_no_order_gives_every_loader_the_same():
    text = "SELECT sample_id % 300 AS key, count(*) AS n FROM 'data' GROUP BY 1"
    orders = [epoch(loader(fs.Session(threads=threads).sql(text)), "key") for threads in (1, 3, 4)]
    assert orders[0] == orders[1] == orders[2]
    assert sorted(orders[0]) == list(range(300))


@pytest.mark.parametrize("shuffle", [False, True])
def test_augmentation_repeats_with_the_seed_and_changes_with_the_epoch(shuffle):
    write("photos", [{"image": encode(photo(80, 60))}] * 12)

    def augmented(**options):
        decode = {"image": fs.Image(8, crop="random", flip=True)}
        return loader("SELECT image FROM 'photos'", decode=decode, shuffle=shuffle, **options)

    one = augmented(batch_size=5, threads=1)
    first, second = epoch(one, "image"), epoch(one, "image")
    assert len({str(pixels) for pixels in first + second}) == 24
    assert epoch(augmented(batch_size=12, threads=3), "image") == first
    assert epoch(augmented(seed=1), "image") != first
    one.set_epoch(1)
    assert epoch(one, "image") == second


@pytest.mark.parametrize("batch_size", [1, 7, 64])
@pytest.mark.parametrize("decode", [None, {"image": fs.Image(8, crop="random")}], ids=["bytes", "pixels"])
def test_a_hundred_threads_give_the_batches_of_one(batch_size, decode):
    write("many", [{"image": encode(photo(20 + row, 20, seed=row))} for row in range(150)])

    def images(threads):
        options = {"decode": decode, "shuffle": True, "output": "numpy", "threads": threads}
        batches = fs.Loader("SELECT image FROM 'many'", batch_size, **options)
        return [[bytes(image) for image in batch["image"]] for _ in range(2) for batch in batches]

    assert images(100) == images(1)
