"""`FROM 'path'` and `read_files`: which files a path means, and the one table that they make."""

import json
import os
import pickle
import random
import re
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support.files import COLUMNAR, TEXTUAL, numbered, read, save
from support.queries import quoted

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")
every_format = pytest.mark.parametrize("kind", COLUMNAR + TEXTUAL)


@every_format
def test_a_file_a_folder_a_glob_and_a_list(kind):
    for name, start in (("b", 3), ("a", 0), ("deep/c", 6)):
        save(f"data/{name}.{kind}", numbered(3, start))
    save("data/README.txt", "About.")
    save(f"data/.hidden.{kind}", b"junk")
    save(f"data/_temporary/0/a.{kind}", numbered(1))
    assert read(f"data/a.{kind}") == numbered(3).to_pydict()
    assert read("data") == read("data/**/*") == numbered(9).to_pydict()
    assert read(f"data/*.{kind}") == read(f"data/{{a,b}}.{kind}") == numbered(6).to_pydict()
    listed = fs.read_files([Path(f"data/b.{kind}"), f"data/a.{kind}"], filename=True).to_arrow()
    assert listed["id"].to_pylist() == [3, 4, 5, 0, 1, 2]
    assert listed["filename"][0].as_py() == os.path.abspath(f"data/b.{kind}")
    assert fs.sql(f"SELECT max(A.ID) AS m FROM 'data/a.{kind}'").to_arrow()["m"].to_pylist() == [2]
    assert fs.sql("FROM 'data'").count() == 9


@every_format
def test_columns_that_differ_are_widened_after_the_rename(kind):
    save(f"data/0.{kind}", {"n": [1], "txt": ["one"], "code": [7]})
    save(f"data/1.{kind}", {"text": ["two"], "n": [0.5], "new": [True]})
    found = fs.sql("FROM read_files('data', rename => {'txt': 'text'})").to_arrow().to_pydict()
    assert found == {"n": [1.0, 0.5], "text": ["one", "two"], "code": [7, None], "new": [None, True]}
    chosen = fs.read_files("data", rename={"txt": "text"}, columns=["text"])
    assert chosen.to_arrow().to_pydict() == {"text": ["one", "two"]}


def test_nested_columns_and_names_in_another_case_are_widened():
    save("data/0.parquet", {"Box": [{"x": 1}], "v": pa.array([[1]], pa.list_(pa.int8())), "id": [1], "none": [None]})
    save("data/1.parquet", {"box": [{"y": "a", "x": 0.5}], "v": [[2.5]], "id": ["b"]})
    boxes = [{"x": 1.0, "y": None}, {"x": 0.5, "y": "a"}]
    assert read("data") == {"Box": boxes, "v": [[1.0], [2.5]], "id": ["1", "b"], "none": [None, None]}


def test_columns_that_no_type_holds_name_the_file():
    save("data/0.parquet", {"x": [1], "n": [2**60 + 1], "ok": [1]})
    save("data/1.parquet", {"x": [[1]], "n": [0.5], "ok": [2]})
    with pytest.raises(fs.ArgumentError, match=r"1\.parquet: column 'x' is List"):
        read("data")
    with pytest.raises(fs.ArgumentError, match=r"0\.parquet: column 'n'.*would be rounded"):
        fs.read_files("data", columns="n").to_arrow()
    with pytest.raises(fs.ArgumentError, match=r"0\.parquet: rename gives two columns the name 'ok'"):
        fs.read_files("data", rename={"x": "ok"})


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrows"])
def test_types_are_kept(kind):
    tensors = pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.float32(), [2, 1]), pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2))
    )
    table = pa.table(
        {
            "blob": pa.array([b"\xff", None], pa.large_binary()),
            "day": [date(2024, 1, 31), None],
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "tensor": tensors,
            "big": pa.array([2**64 - 1, 0], pa.uint64()),
        }
    )
    assert fs.read_files(save(f"a.{kind}", table)).to_arrow().equals(table)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_the_members_of_a_null_struct_are_null(kind):
    member = pa.struct([pa.field("n", pa.int64(), nullable=False)])
    save(f"a.{kind}", {"s": pa.array([{"n": 1}, None], member), "l": pa.array([[{"n": 2}], [None]], pa.list_(member))})
    found = fs.sql(f"SELECT s['n'] AS s, l[1]['n'] AS l FROM 'a.{kind}'").to_arrow().to_pydict()
    assert found == {"s": [1, None], "l": [2, None]}


def test_hive_partitions_are_columns_and_rule_out_files():
    table = pa.table({"id": [0, 1, 2], "year": [2023, 2024, None], "city": ["a/b c", "é", "é"]})
    pq.write_to_dataset(table, "lr=1/data", partition_cols=["year", "city"])
    assert read("lr=1/data", "ORDER BY id") == read("lr=1/data/*/*/*.parquet", "ORDER BY id") == table.to_pydict()
    queries = [fs.sql(f"SELECT id FROM 'lr=1/data' WHERE {test}") for test in ("year > 2023", "year IS NULL")]
    next(Path("lr=1/data/year=2023").rglob("*.parquet")).unlink()
    assert [query.to_arrow()["id"].to_pylist() for query in queries] == [[1], [2]]


def test_pruning_changes_no_result():
    rng = random.Random(1)
    for part in range(3):
        values = sorted(rng.randrange(-50, 50) for _ in range(60))
        columns = {"n": [None if rng.random() < 0.1 else value for value in values], "s": [str(v) for v in values]}
        columns["f"] = [float("nan") if rng.random() < 0.1 else float(value) for value in values]
        save(f"data/p={part}/a.parquet", columns | ({"only": values} if part else {}), row_group_size=7)
    session = fs.Session()
    session.register("whole", fs.read_files("data").to_arrow())
    for _ in range(40):
        tests = ["n > {}", "n = {}", "f > {}", "s < '{}'", "only <= {}", "only IS NULL", "n IS NULL", "p <> 1"]
        where = rng.choice([" AND ", " OR "]).join(t.format(rng.randrange(-55, 55)) for t in rng.sample(tests, 2))
        found, expected = (
            session.sql(f"SELECT n, s, p FROM {t} WHERE {where}").to_arrow() for t in ("'data'", "whole")
        )
        assert found.to_pydict() == expected.to_pydict(), where


def test_a_large_row_group_comes_in_order_and_in_small_batches():
    table = numbered(70_000, width=1000)
    batches = list(fs.read_files(save("a.parquet", table)).to_batches())
    assert pa.Table.from_batches(batches).equals(table)
    assert max(batch.nbytes for batch in batches) < 5 << 20


def test_what_save_to_disk_writes():
    for split, start in (("train", 2), ("extra", 0)):
        save(f"saved/{split}/data-00000-of-00001.arrow", Path(save("stream.arrows", numbered(2, start))).read_bytes())
        save(f"saved/{split}/cache-5f2a.arrow", {"indices": [1]})
        save(f"saved/{split}/state.json", json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))
        save(f"saved/{split}/dataset_info.json", "{}")
    save("saved/dataset_dict.json", '{"splits": ["train", "extra"]}')
    assert read("saved") == numbered(4).to_pydict() | {"split": ["extra", "extra", "train", "train"]}
    assert read("saved/train")["id"] == [2, 3]


def test_a_download_from_the_hub():
    for split, start in (("train", 1), ("validation", 2)):
        save(f"blobs/{split}5f2a", Path(save("a.parquet", numbered(1, start))).read_bytes())
        save("hub/data/.keep", "")
        os.symlink(f"../../blobs/{split}5f2a", f"hub/data/{split}-00000-of-00001.parquet")
    save("hub/README.md", "---\n---")
    save("hub/dataset_infos.json", "{}")
    assert read("hub", "WHERE split = 'validation'")["id"] == [2]
    assert read("hub/data/train-*") == read("blobs/train5f2a") == numbered(1, 1).to_pydict()


@pytest.mark.parametrize("name", ["a b", "it's", "100%", "a#b", "é", "x[1]", "a*b", "{a,b}"])
def test_odd_names(name):
    save(f"{name}/{name}.parquet", numbered(2))
    assert read(name) == read(f"{name}/{name}.parquet") == numbered(2).to_pydict()


def test_a_dataset_goes_first_and_its_leftovers_are_no_table():
    fs.write(numbered(2), "all/data.parquet")
    assert "sample_id" in read("all/data.parquet")
    with pytest.raises(fs.NotFoundError, match=r"all is not a Ferroload dataset.*is the index of a Ferroload dataset"):
        read("all")


def test_formats_are_not_mixed():
    save("data/a.parquet", numbered(1))
    save("data/b.arrow", numbered(1, 1))
    with pytest.raises(fs.ArgumentError, match=r"a\.parquet and .*b\.arrow differ in format"):
        read("data")
    assert fs.read_files("data", format="arrow").to_arrow()["id"].to_pylist() == [1]
    assert fs.sql("FROM read_parquet('data')").to_arrow()["id"].to_pylist() == [0]
    save("data/_delta_log/0.json", "{}")
    with pytest.raises(fs.UnsupportedError, match="Delta Lake"):
        read("data")


@pytest.mark.parametrize(
    ("path", "content", "error", "cause"),
    [
        ("a.parquet", None, FileNotFoundError, "does not exist"),
        ("*.csv", None, FileNotFoundError, "no file matches"),
        ("a.parquet", b"", fs.CorruptError, "it is empty"),
        ("a.parquet", b"<html>Not found</html>", fs.CorruptError, "it is no Parquet file"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1", fs.CorruptError, "git lfs pull"),
        ("a.parquet.gz", numbered(1), fs.UnsupportedError, "unpack it first"),
        ("a.arrow", b"<html>Not found</html>", fs.CorruptError, "it is no Arrow file"),
        ("a.arrow", b"\xff\xff\xff\xff\xff\xff\xff\x7f", fs.CorruptError, "ends inside a message"),
        ("a.bin", b"\x01\x02", fs.ArgumentError, "format => 'csv'"),
    ],
)
def test_what_cannot_be_read(path, content, error, cause):
    if content is not None:
        save(path, content)
    with pytest.raises(error, match=cause) as raised:
        read(path)
    assert path in str(raised.value)


@pytest.mark.parametrize("kind", ["parquet", "feather", "arrows", "arrows.gz"])
def test_damage_is_an_error_that_names_the_file(kind):
    rng, data = random.Random(2), Path(save(f"a.{kind}", numbered(300))).read_bytes()
    Path(f"a.{kind}").write_bytes(data[: len(data) // 2])
    with pytest.raises(fs.CorruptError, match=rf"a\.{kind}: it is truncated"):
        read(f"a.{kind}")
    for _ in range(60):
        at = rng.choice([rng.randrange(400), len(data) - 1 - rng.randrange(400)])
        Path(f"a.{kind}").write_bytes(data[:at] + rng.randbytes(1) + data[at + 1 :])
        try:
            read(f"a.{kind}")
        except fs.Error as error:
            assert isinstance(error, ValueError) and f"a.{kind}" in str(error)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("read_files()", "takes a path"),
        ("read_files('a.parquet', sep => ';')", "'sep' is none of its options"),
        ("read_files('a.parquet', format => 'xlsx')", "format takes"),
        ("read_files('a.parquet', separator => ';')", "separator does not apply to parquet"),
        ("read_files('a.parquet', columns => ['txt'])", "'txt', which no file has"),
        ("read_files('a.parquet', rename => {'txt': 'body'})", "'txt', which no file has"),
    ],
)
def test_bad_options(call, cause):
    save("a.parquet", numbered(1))
    with pytest.raises(ValueError, match=re.escape(cause)):
        fs.sql(f"FROM {call}")


def test_a_query_stays_on_its_files(tmp_path):
    save("data/a.parquet", numbered(2))
    session = fs.Session()
    session.register("t", "data")
    query, pickles = fs.sql("FROM 'data/*.parquet'"), [pickle.dumps(session.sql("FROM t"))]
    pickles += [pickle.dumps(query), pickle.dumps(fs.read_files("data"))]
    os.chdir("/")
    assert [pickle.loads(data).count() for data in pickles] == [2, 2, 2]
    save(tmp_path / "data/a.parquet", numbered(3))
    for run in (query.to_arrow, lambda: pickle.loads(pickles[0])):
        with pytest.raises(ValueError, match="changed since the query was"):
            run()
    assert fs.sql(f"FROM {quoted(str(tmp_path / 'data'))}").count() == 3


def test_files_join_a_dataset_and_become_one():
    save("a/t.parquet", {"basename": ["x", "y"], "image": [b"1", b"22"]})
    save("b/t.parquet", {"basename": ["y", "z"], "image": [b"33", b"4"]})
    fs.write("FROM 'a/t.parquet'", "data")
    joined = fs.sql("SELECT d.image_len, t.image FROM 'data' d JOIN 'b/t.parquet' USING (basename)")
    assert list(joined.rows()) == [{"image_len": 2, "image": b"33"}]
    both = fs.sql("SELECT basename FROM 'a/t.parquet' UNION ALL SELECT basename FROM 'b/t.parquet'")
    assert both.to_arrow()["basename"].to_pylist() == ["x", "y", "y", "z"]
