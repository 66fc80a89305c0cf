"""CSV, JSON and text files as tables: as people save them, as they change far from their start, and malformed."""

import csv
import gzip
import io
import json
import os
import random
import warnings
from datetime import date

import pyarrow as pa
import pytest

import ferrosql as fs
from support.files import read, save

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")

CSV = 'id,text,score,day\n1,"a cat, asleep",0.5,2024-01-31\n2,café,-2,2024-02-01\n'
TABLE = {"id": [1, 2], "text": ["a cat, asleep", "café"], "score": [0.5, -2.0]}
DAYS = {"day": [date(2024, 1, 31), date(2024, 2, 1)]}
RECORDS = pa.table(TABLE).to_pylist()
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode("utf-16"),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",\n\n,,,,\n"),
        "sep=;\nid;text;score;day\n1;a cat, asleep;0,5;31.01.2024\n2;café;-2;01.02.2024",
        "id\ttext\tscore\tday\n1\ta cat, asleep\t0.5\t1/31/2024\n2\tcafé\t-2\t2/1/2024\n",
        "id | text | score | day\n1 | a cat, asleep | 0.5 | 31 Jan 2024\n2 | café | -2 | 1 Feb 2024\n",
        CSV.replace("\n2,", "\n\ufeffid,text,score,day\n2,"),
        gzip.compress(CSV[:30].encode()) + gzip.compress(CSV[30:].encode()),
    ],
)
def test_csv_as_people_save_it(content):
    assert read(save("A.CSV", content)) == TABLE | DAYS


@pytest.mark.parametrize("title", ["Cats, 2024\nExported today\n\n", "Cats,,,\n,,,\n", '"Best" cats\nCats\n'])
def test_titles_are_passed_over_with_a_warning(title):
    with pytest.warns(fs.DataWarning, match=r"a\.csv: line \d: .*ats.* is passed over as a title.* skip => \d"):
        assert read(save("a.csv", title + CSV)) == TABLE | DAYS
    assert fs.read_files("a.csv", skip=title.count("\n")).to_arrow().to_pydict() == TABLE | DAYS


def test_csv_options():
    def found(content, **options):
        return fs.read_files(save("a.dat", content), format="csv", **options).to_arrow().to_pydict()

    assert found(CSV.encode("cp1252"), encoding="latin-1") == TABLE | DAYS
    assert found("a:b\n1,5:x\n", separator=":", all_text=True) == {"a": ["1,5"], "b": ["x"]}
    assert found("a,b\n 07, x \n", all_text=True) == {"a": [" 07"], "b": [" x "]}
    assert found("1,x\n2,y\n", header=False) == {"column_1": [1, 2], "column_2": ["x", "y"]}
    assert found("city,2024\nRome,5\n", header=True) == {"city": ["Rome"], "2024": [5]}
    assert found('text\n"one, two"\n" three; four"\n') == {"text": ["one, two", " three; four"]}
    assert found('text\n""\n\nx\n') == {"text": [None, "x"]}
    assert found("a,b\n") == {"a": [], "b": []}


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.csv", "1,x\n2,y\n", "line 1 is taken for the header, though it has numbers"),
        ("a.csv", "id,Date\n1,45322\n", "line 2: column 'Date' .*'45322' may be a spreadsheet's date serial"),
        ("a.csv", "id,day\n1,01/02/2024\n", "line 2: .*may give the day or the month first"),
        ("a.csv", "id,price\n1,$5\n2,-$0.5\n", r"line 2: .*'\$5' is not a plain number"),
        ("a.csv", "kind,n\ncat,1\nTotal,1\n", "line 3: 'Total' is read as a row"),
        ("a.jsonl", '{"id": "1", "n": "0.5"}', "line 1: column 'n' is kept as text, because its values are in quotes"),
        ("a.jsonl", '{"n": 1}\n{"n": "2"}', "line 2: column 'n' is kept as text, because '2' is text"),
        ("a.json", '{"data": [{"n": 1}]}', "it is one object, and so one row.*field => 'data'"),
    ],
)
def test_what_could_mean_something_else_is_told(name, content, told):
    with pytest.warns(fs.DataWarning, match=f"{name}: {told}") as caught:
        read(save(name, content))
    assert len(caught) == 1


def test_each_csv_file_has_its_own_separator_and_order():
    save("data/0.csv", "id,Text\n1,a\n")
    save("data/1.tsv", "text\tid\nb\t2\n")
    save("data/2.csv", "")
    assert read("data") == {"id": [1, 2], "Text": ["a", "b"]}


@pytest.mark.parametrize(
    "content",
    [
        JSONL.encode("utf-16"),
        "\ufeff" + JSONL.replace("\n", "\r\n\r\n\ufeff"),
        JSONL.replace("\n", "\r"),
        JSONL.replace("\n", ""),
        JSONL.replace("\n", ",\n"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=0, ensure_ascii=False).replace("}\n]", "},\n]\n"),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
        "".join(json.dumps([record]) + "\n" for record in RECORDS),
    ],
)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_in_any_layout(name, content):
    assert read(save(name, content)) == TABLE


def test_the_rows_under_a_key():
    decoys = {"about": {"data": [1]}, "note": "data", "skipped": ['"data": ['] * 20_000}
    save("a.json", json.dumps(decoys | {"data": RECORDS * 5000, "after": [{"x": 1}]}))
    assert fs.read_files("a.json", field="data").to_arrow().to_pylist() == RECORDS * 5000
    with pytest.raises(fs.ArgumentError, match="no array under the key 'rows'"):
        fs.read_files("a.json", field="rows")


def test_json_numbers_are_exact():
    save("a.jsonl", f'{{"u": {2**64 - 1}, "long": {10**40}, "f": NaN}}\n{{"u": 0, "long": 1, "f": -Infinity}}')
    assert str(read("a.jsonl")) == str({"u": [2**64 - 1, 0], "long": [str(10**40), "1"], "f": [float("nan"), -1e999]})


def test_text_has_a_row_for_each_line():
    assert read(save("a.txt.gz", '\ufeff one\r\n\n"two", é\rthree')) == {"text": [" one", "", '"two", é', "three"]}
    lines = [f"line {number}" for number in range(50_000)]
    assert read(save("b.txt", "\r\n".join(lines) + "\r\n")) == {"text": lines}


def hard_texts(rng, count, letters):
    return [f"<{''.join(rng.choices(letters, k=rng.randrange(60)))}>" for _ in range(count)]


@pytest.mark.parametrize("separator", ",;\t")
def test_csv_is_cut_between_records(separator):
    rng, text = random.Random(ord(separator)), io.StringIO()
    texts = hard_texts(rng, 12_000, 'a é,;" \n\r' + ("" if separator == "\t" else "\t"))
    csv.writer(text, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read(save("a.csv", text.getvalue())) == {"id": list(range(len(texts))), "text": texts}


@pytest.mark.parametrize("layout", ["lines", "array", "indented"])
def test_json_is_cut_between_objects(layout):
    texts = hard_texts(random.Random(1), 6000, '{}[]"\\\n é😀\x00')
    records = [{"id": at, "in": [{"text": text}]} for at, text in enumerate(texts)]
    parts = [json.dumps(r, indent=0 if layout == "indented" else None, ensure_ascii=r["id"] % 2) for r in records]
    save("a.json", f"[{','.join(parts)}]" if layout == "array" else "\n".join(parts))
    assert list(fs.read_files("a.json").rows()) == records


MANY = 1_000_000


@pytest.mark.parametrize(
    ("last", "cause", "widened"),
    [
        ({"n": 1, "new": True}, "the field 'new' is new here", {"n": 1, "o": None, "new": True}),
        ({"o": {"b": 2}}, "the field 'o.b' is new here", {"n": None, "o": {"a": None, "b": 2}}),
        ({"n": 0.5}, "'n' is '0.5', and its column holds 64-bit integers", {"n": 0.5, "o": None}),
    ],
)
def test_jsonl_that_changes_after_a_million_lines(last, cause, widened):
    save("a.jsonl", '{"o": {"a": 1}}\n' + '{"n": 1}         \n' * MANY + json.dumps(last))
    with pytest.raises(fs.ArgumentError, match=rf"a\.jsonl: line {MANY + 2}: {cause}.*infer_all => true"):
        read("a.jsonl")
    assert list(fs.sql(f"FROM read_files('a.jsonl', infer_all => true) OFFSET {MANY + 1}").rows()) == [widened]


def large(name, first, row, last):
    return save(name, first + f"{row}{'x' * 1000}\n" * 17_000 + last)


def test_chosen_columns_need_not_be_in_the_sample():
    save("a.jsonl", ('{"n": 1}' + " " * 1000 + "\n") * 17_000 + '{"n": 2, "late": [1], "other": 3}')
    found = fs.read_files("a.jsonl", columns=["n", "late"]).to_arrow()
    assert found.slice(16_999).to_pydict() == {"n": [1, 2], "late": [None, "[1]"]}


@pytest.mark.parametrize(
    ("row", "last", "cause", "widened"),
    [
        ("1,", "0.5,x", "'a' is '0.5', and its column holds integers", 0.5),
        ("1,", "007,x", "'a' is '007'", "007"),
        ("01/01/2024,", "01/02/2024,x\n13/01/2024,x", "'a' is '01/02/2024'", date(2024, 2, 1)),
        ("1,", "2", "has 1 of the header's 2 cells, as if it were cut off", 2),
    ],
)
def test_csv_that_changes_far_from_its_start(row, last, cause, widened):
    with pytest.raises(ValueError, match=rf"a\.csv: line 17002:? {cause}.*infer_all => true"):
        read(large("a.csv", "a,b\n", row, last))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert fs.read_files("a.csv", infer_all=True).to_arrow()["a"][17_000].as_py() == widened


def test_a_column_of_a_file_outside_the_sample_is_not_dropped():
    for number in range(130):
        save(f"data/{number:03}.csv", f"a,{'new' if number == 1 else 'b'}\n1,{'x' * 140_000}\n")
    with pytest.raises(fs.ArgumentError, match=r"001\.csv: line 1: the column 'new' is new here"):
        read("data")
    assert fs.read_files("data", infer_all=True).schema.names == ["a", "b", "new"]


@pytest.mark.parametrize(
    ("name", "content", "error", "cause"),
    [
        ("a.csv", "", fs.CorruptError, "it is empty"),
        ("a.csv", CSV.replace('"', ""), fs.CorruptError, "line 2 has 5 cells, and the header has 4"),
        ("a.csv", CSV.replace('p"', "p"), fs.CorruptError, "line 2: a cell starts with a quote"),
        ("a.csv", CSV.encode("cp1252"), fs.CorruptError, "line 3 is not UTF-8.*encoding"),
        ("a.csv", CSV.encode("utf-16-le"), fs.CorruptError, "line 1 has zero bytes"),
        ("a.csv", b"PK\x03\x04", fs.UnsupportedError, "it is a zip archive or a workbook"),
        ("a.csv", "<!DOCTYPE html>", fs.CorruptError, "it is a web page"),
        ("a.csv", "a," * 1001, fs.ArgumentError, "line 1: it has more than 1000 columns"),
        ("a.txt", b"a\n" * 70_000 + b"\xff", fs.CorruptError, "line 70001 is not UTF-8"),
        ("a.jsonl", JSONL * 2000 + '{"id": 3\n' + JSONL, fs.CorruptError, "line 4001 is not valid JSON"),
        ("a.jsonl", JSONL + "[1]\n", fs.CorruptError, r"line 3 is '\[1\]', and not a JSON object"),
        ("a.jsonl", JSONL + '{"id": 1, "id": 2}', fs.CorruptError, "line 3: an object has two values for 'id'"),
        ("a.jsonl", '{"a": "\\ud83d"}', fs.CorruptError, "line 1 .*surrogate"),
        ("a.jsonl", '{"a": ' * 100_000, fs.CorruptError, "line 1 .*32 levels of nesting"),
        ("a.jsonl", "".join(f'{{"{i}": 1}}\n' for i in range(2000)), fs.ArgumentError, "line 1001: .*1000 different"),
        ("a.json", json.dumps(RECORDS, indent=1)[:-2], fs.CorruptError, "line 11 .*before its array is closed"),
        ("a.json", json.dumps(RECORDS) + "\n{}", fs.CorruptError, "line 2 .*something follows its array"),
        ("a.json", '[\n{"a": 1},\n{"a":\n yes}]', fs.CorruptError, "line 4 is not valid JSON"),
        ("a.jsonl", gzip.compress(JSONL.encode())[:-9], fs.CorruptError, "it is truncated or damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_files(name, content, error, cause):
    with pytest.raises(error, match=f"{name}: {cause}"):
        read(save(name, content))


def test_limits_on_a_line_and_on_unpacking():
    with pytest.raises(fs.UnsupportedError, match=r"a\.txt: the record from line 2 on is longer than 64 MiB"):
        read(save("a.txt", b"a\n" + b"x" * (65 << 20)))
    save("b.txt", pa.compress((b"x" * (1 << 20) + b"\n") * 16, "zstd", asbytes=True) * 10)
    with pytest.raises(fs.UnsupportedError, match=r"b\.txt: it unpacks to over 1100 times its size"):
        fs.sql("FROM 'b.txt'").count()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_a_file_that_may_not_be_read():
    os.chmod(save("a.csv", CSV), 0)
    with pytest.raises(PermissionError, match=r"a\.csv"):
        read("a.csv")
