"""How little of the index a query reads."""

import random
import shutil
import tempfile
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.datasets import PART, add_layer, blob, numbered, read_index, write, write_parts
from support.queries import measure, quoted, tuples

ROWS = 6 * 8192


def note(i, length=40):
    """Text that does not compress away, so that the bytes read follow the rows read."""
    return random.Random(i).randbytes(length).hex()


@pytest.fixture(scope="module")
def notes():
    return [note(i) for i in range(ROWS)]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory, notes):
    folder = tmp_path_factory.mktemp("pruning")
    rows = [{"position": i, "note": text} for i, text in enumerate(notes)]
    write(folder / "row groups", rows, [])
    write_parts(folder / "parts", [rows[start : start + 4096] for start in range(0, ROWS, 4096)], [])

    paged = write(folder / "pages", rows, [])
    layout = {"row_group_size": ROWS, "data_page_size": 4096, "use_dictionary": False, "write_page_index": True}
    pq.write_table(read_index(paged), paged / PART, compression="zstd", **layout)

    layered = write(folder / "layer", [{"label": i % 10} for i in range(ROWS)], [])
    add_layer(layered, "notes", enumerate(rows))
    return folder


def cold(root, text):
    """Runs a query on a fresh copy, of which nothing is cached, and returns its rows and what running it read."""
    copy = shutil.copytree(root, tempfile.mkdtemp(dir="."), dirs_exist_ok=True)
    query = fs.sql(text.format(quoted(copy)))
    with measure() as read:
        result = tuples(query)
    return result, read


def index_size(root):
    return sum(path.stat().st_size for path in (root / "index").iterdir())


@pytest.mark.parametrize("layout", ["parts", "row groups", "pages", "layer"])
class TestEachLayout:
    def test_a_full_scan_reads_the_column_once(self, datasets, notes, layout):
        result, read = cold(datasets / layout, "SELECT note FROM {}")
        assert result == [(text,) for text in notes]
        assert index_size(datasets / layout) / 2 < read.bytes < index_size(datasets / layout) * 1.2

    @pytest.mark.parametrize(
        ("clause", "ids"),
        [
            ("WHERE position BETWEEN 30000 AND 30002", [30000, 30001, 30002]),
            ("WHERE position IN (20000, 20002)", [20000, 20002]),
            (f"WHERE position > {ROWS - 2}", [ROWS - 1]),
            ("WHERE sample_id = 30000", [30000]),
            ("WHERE sample_id >= 100 AND sample_id < 102", [100, 101]),
            ("LIMIT 2", [0, 1]),
        ],
    )
    def test_a_few_rows_read_a_fraction(self, datasets, notes, layout, clause, ids):
        result, read = cold(datasets / layout, "SELECT sample_id, note FROM {} " + clause)
        assert result == [(i, notes[i]) for i in ids]
        assert read.bytes < index_size(datasets / layout) / 3

    def test_unused_columns_are_not_read(self, datasets, layout):
        result, read = cold(datasets / layout, "SELECT sum(position) FROM {}")
        assert result == [(sum(range(ROWS)),)]
        assert read.bytes < index_size(datasets / layout) / 3

    @pytest.mark.parametrize(("clause", "count"), [("", ROWS), (f"WHERE sample_id >= {ROWS}", 0)])
    def test_counting_by_arithmetic_reads_nothing(self, datasets, layout, clause, count):
        result, read = cold(datasets / layout, "SELECT count(*) FROM {} " + clause)
        assert (result, read.bytes) == ([(count,)], 0)


def test_pruned_parts_get_no_request(datasets):
    _, everything = cold(datasets / "parts", "SELECT note FROM {} WHERE position >= 0")
    _, one_part = cold(datasets / "parts", "SELECT note FROM {} WHERE position = 5000")
    assert 0 < one_part.requests <= everything.requests / 3


def test_an_unused_layer_costs_nothing(datasets):
    text = "SELECT label, count(*) FROM {} GROUP BY label ORDER BY label"
    result, with_layer = cold(datasets / "layer", text)
    expected, without = cold(datasets / "layer", text.format("read_ferroload({}, version => 1)"))
    assert result == expected
    assert (with_layer.bytes, with_layer.requests) == (without.bytes, without.requests)


def test_our_own_datasets_prune_pages(tmp_path):
    # Long enough to overflow the dictionary page, which a read of any page needs.
    fs.write(pa.table({"position": range(8192), "note": [note(i, 400) for i in range(8192)]}), "ours")
    result, read = cold("ours", "SELECT note FROM {} WHERE position = 8000")
    assert result == [(note(8000, 400),)]
    assert read.bytes < index_size(tmp_path / "ours") * 0.6


def test_the_index_is_cached_and_blobs_are_not():
    write("data", numbered(200))
    # A file this new could change again within one tick of the file system's clock, so it is not cached.
    time.sleep(3.1)
    reads = []
    for _ in range(2):
        query = fs.sql("SELECT image, label FROM 'data'")
        with measure() as read:
            query.to_arrow()
        reads.append(read)
    assert [(read.blobs, read.blob_bytes) for read in reads] == [(200, sum(len(blob(i)) for i in range(200)))] * 2
    assert reads[1].blob_bytes <= reads[1].bytes < reads[0].bytes


def test_neighbouring_blobs_share_a_request_and_distant_ones_skip_the_gap():
    root = write("data", [{"image": bytes(20_000)}] * 500)
    _, neighbours = cold(root, "SELECT image FROM {} LIMIT 200")
    _, distant = cold(root, "SELECT image FROM {} WHERE sample_id IN (0, 250, 499)")
    assert neighbours.requests < 100
    assert distant.bytes < 200_000
