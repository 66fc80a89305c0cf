"""What rows by position cost: the bytes that are read, the memory, and what is kept for the next process."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.corpora import corpus, counting, lists, served, settle
from support.files import save
from support.processes import finish, needs_proc, run, run_watching_memory, start
from support.stores import on

pytestmark = needs_proc

KB, MB, ROWS = 1 << 10, 1 << 20, 12_000


@pytest.fixture(scope="module")
def table():
    return corpus(ROWS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for name in ("text.parquet", "text.arrows", "text.feather", "text.jsonl", "text.csv.gz", "changing.jsonl"):
        save(folder / name, table, **{"max_chunksize": 1000} if name == "text.arrows" else {})
    save(folder / "tokens.parquet", {"text": lists(rng.integers(0, 1 << 30, ROWS * 250, np.int32), [250] * ROWS)})
    photos = [{"bytes": rng.bytes(100 * KB), "path": None} for _ in range(200)]
    save(folder / "photos.parquet", {"id": range(200), "text": photos}, row_group_size=100)
    settle(folder)
    return folder


def costs(text, *rows, env=None):
    """What a fresh process reads to open the query, and then for each of the rows."""
    script = """
        import json, re

        def read():
            return int(re.search(r"rchar: (\\d+)", open("/proc/self/io").read())[1])

        fs.Dataset("SELECT 'warm' AS text, [1] AS list, {'a': 1} AS struct", output="numpy")[0]
        marks = [read()]
        dataset = fs.Dataset(sys.argv[1], output="numpy")
        for row in sys.argv[2:]:
            marks.append(read())
            dataset[int(row)]
        marks.append(read())
        print(json.dumps([after - before for before, after in zip(marks, marks[1:])]))
    """
    return json.loads(run(script, text, *rows, env=env))


def cached_bytes(cache_dir):
    return sum(path.stat().st_blocks * 512 for path in cache_dir.iterdir())


@pytest.mark.parametrize(
    ("name", "first"), [("text.parquet", 1300 * KB), ("tokens.parquet", 1300 * KB), ("text.arrows", 40 * KB)]
)
def test_a_row_takes_a_page_at_first_and_then_a_part_of_it(folder, name, first, cache_dir):
    text, size = f"FROM '{folder / name}'", (folder / name).stat().st_size
    opening, row, neighbour = costs(text, 9000, 9150)
    assert opening < size / 10 and row < first and neighbour < 140 * KB
    assert sum(costs(text, 9000)) < 300 * KB
    assert cached_bytes(cache_dir) < size / 10


def test_a_photo_is_cut_out_of_its_dictionary(folder):
    text = f"FROM '{folder}/photos.parquet'"
    _, first, second = costs(text, 120, 170)
    assert first > 9 * MB and second < 140 * KB
    assert costs(text, 150)[1] < 220 * KB


def test_a_query_that_keeps_few_rows_reads_only_their_pages(folder, table):
    with counting() as cost:
        best = fs.sql(f"FROM '{folder}/text.parquet' ORDER BY abs(id - 7000), id LIMIT 3").to_arrow()
    assert best["text"].to_pylist() == table["text"].take([7000, 6999, 7001]).to_pylist()
    assert cost.bytes < (folder / "text.parquet").stat().st_size / 3
    query = fs.sql(f"FROM '{folder}/photos.parquet' WHERE id % 50 = 3")
    assert "RowFetchExec: columns=[text]" in query.explain()
    assert query.to_arrow().to_pylist() == pq.read_table(folder / "photos.parquet").to_pylist()[3::50]


@pytest.mark.parametrize("name", ["text.parquet", "text.feather", "text.jsonl", "text.csv.gz"])
def test_reopening_does_not_scan_again(folder, table, name):
    text, size = f"FROM '{folder / name}' WHERE length(text) > 300", (folder / name).stat().st_size
    (first,), (again,) = costs(text), costs(text)
    # Planning reads small text files for their types.
    assert first - again > 0.9 * size and again < size * (0.1 if name.endswith(("parquet", "feather")) else 1.1)
    numbers, texts = served(fs.Loader(text, 1000, shuffle=True, output="numpy"))
    assert sorted(numbers) == [row["id"] for row in table.to_pylist() if len(row["text"]) > 300]
    assert texts == table["text"].take(numbers).to_pylist()


def test_only_the_same_query_gets_kept_rows(folder):
    def rows(condition, *params, seed=0):
        query = fs.sql(f"SELECT id FROM '{folder}/text.parquet' WHERE {condition}", params)
        dataset = fs.Dataset(query, output="numpy", seed=seed)
        return [row["id"] for row in dataset.__getitems__(range(len(dataset)))]

    for _ in range(2):
        assert [rows("id < ?", limit) for limit in (2, 3)] == [[0, 1], [0, 1, 2]]
        assert [rows("array_has(?, id)", [*range(-99, 0), last]) for last in (4, 5)] == [[4], [5]]
    assert rows("random() < 0.01") == rows("random() < 0.01") != rows("random() < 0.01", seed=1)


def test_a_spill_is_made_anew_when_it_or_its_file_changes(folder, table, cache_dir):
    path = folder / "changing.jsonl"

    def last_text():
        return fs.Dataset(f"FROM '{path}'", output="numpy")[-1]["text"]

    expected = table["text"][-1].as_py()
    assert last_text() == expected
    spill = max(cache_dir.iterdir(), key=os.path.getsize)
    for damage in (
        lambda old: old.replace(expected.encode(), expected.upper().encode()),
        lambda old: old[:5000],
        lambda _: b"",
    ):
        damaged = damage(spill.read_bytes())
        spill.unlink()
        spill.write_bytes(damaged)
        assert last_text() == expected
        assert spill.stat().st_size > table.nbytes
    before = path.stat()
    path.write_text(path.read_text().replace(expected, expected.upper()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert last_text() == expected.upper()


def test_processes_spill_once_between_them(folder, cache_dir):
    script = """
        import re
        from ferrosql import Dataset

        query = fs.sql(f"FROM '{sys.argv[1]}'")
        print("ready")
        input()
        read = lambda: int(re.search(r"rchar: (\\d+)", open("/proc/self/io").read())[1])
        before = read()
        assert len(Dataset(query, output="numpy")) == 12_000
        print(read() - before)
    """
    with ExitStack() as stack:
        processes = [stack.enter_context(start(script, folder / "text.jsonl")) for _ in range(3)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
        for process in processes:
            print(file=process.stdin, flush=True)
        assert sorted(int(finish(process)) > 2 * MB for process in processes) == [False, False, True]
    assert sum(path.stat().st_size > MB for path in cache_dir.iterdir()) == 1


@pytest.mark.parametrize("limit", [0, 2 * MB, 20 * MB])
def test_spills_stay_within_the_cache(folder, table, limit):
    session, datasets = fs.Session(cache_dir="cache", cache_size=limit), []
    for start_id in range(4):
        datasets.append(fs.Dataset(session.sql(f"FROM '{folder}/text.feather' WHERE id >= {start_id}"), output="numpy"))
        assert not limit or cached_bytes(Path("cache")) <= limit
    assert [dataset[0]["text"] for dataset in datasets] == table["text"][:4].to_pylist()
    assert Path("cache").exists() == bool(limit) and (limit < 20 * MB or cached_bytes(Path("cache")) > table.nbytes)


def test_memory_does_not_grow_with_the_corpus(monkeypatch):
    rows = pa.table({"text": [os.urandom(50) + bytes(20 * KB) for _ in range(500)]})
    pq.write_table(
        rows, "0.parquet", compression="zstd", use_dictionary=False, write_batch_size=4, data_page_size=100 * KB
    )
    for number in range(1, 70):
        os.link("0.parquet", f"{number}.parquet")
    monkeypatch.setenv("FERROSQL_PAGE_CACHE_SIZE", "32MB")
    script = """
        batches = fs.Loader("FROM '*.parquet'", 64, shuffle=True, output="numpy", threads=2)
        print(sum(len(text) for batch in batches for text in batch["text"]))
    """
    output, peak = run_watching_memory(script)
    assert int(output) == 70 * 500 * (50 + 20 * KB) and peak < int(output) / 3


@on("s3", "http")
@pytest.mark.parametrize("name", ["text.parquet", "text.arrows"])
def test_a_store_is_read_in_place(folder, table, store, name):
    store.put(f"data/{name}", (folder / name).read_bytes())
    text, size, before = f"FROM '{store.url()}/{name}'", (folder / name).stat().st_size, fs.io_stats().bytes
    assert fs.Dataset(text, output="numpy")[9000]["text"] == table["text"][9000].as_py()
    assert fs.io_stats().bytes - before < size / 3
    for shuffle in ("blocks", True):
        ours, local = (
            fs.Loader(source, 500, shuffle=shuffle, output="numpy") for source in (text, f"FROM '{folder / name}'")
        )
        expected, before = served(local), fs.io_stats().requests
        assert served(ours) == expected
    script = "print(fs.Dataset(sys.argv[1], output='numpy')[5000]['id'], fs.io_stats().bytes < 200_000)"
    assert run(script, text) == "5000 True"


def test_a_file_that_changes_in_a_store_is_noticed(folder, store, no_cache):
    store.put("data/x.parquet", (folder / "text.parquet").read_bytes())
    dataset = fs.Dataset(f"FROM '{store.url()}/x.parquet'", output="numpy")
    store.put("data/x.parquet", (folder / "tokens.parquet").read_bytes())
    with pytest.raises(fs.CorruptError, match=r"x.parquet: .*it has changed"):
        dataset[9000]
