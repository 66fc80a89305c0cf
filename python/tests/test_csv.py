"""CSV as people save it gives the clean file's result, or a message with the file, the line and the cause."""

import csv
import io
import random
from datetime import date, datetime, timezone

import pytest

import ferrosql as fs
from support.sources import make, put

pytestmark = pytest.mark.filterwarnings("error::ferrosql.DataWarning")

CLEAN = 'file_name,text,score\n0.jpg,"a cat, asleep",0.5\n1.jpg,café,-2\n'
EXPECTED = {"text": ["a cat, asleep", "café"], "score": [0.5, -2.0]}


def read(data, files=2):
    make(*(f"{i}.jpg" for i in range(files)))
    put("metadata.csv", data)
    return fs.read_folder("photos").to_arrow().drop_columns(["basename", "image"]).to_pydict()


def read_cells(cells, separator=";"):
    lines = [f"{i}.jpg{separator}{cell}" for i, cell in enumerate(cells)]
    return read("\n".join([f"file_name{separator}x", *lines]), len(cells))["x"]


SAME = {
    "clean": CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\n", "\n\n   \n,,\n"),
    "title": 'My "best" photos\n"Exported" today,by me\n\n' + CLEAN,
    "semicolons": "sep=;\nfile_name;text;score\n0.jpg;a cat, asleep;0,5\n1.jpg;café;-2\n",
    "tabs": "file_name\ttext\tscore\n0.jpg\ta cat, asleep\t0.5\n1.jpg\tcafé\t-2\n",
    "bars": "file_name|text|score\n0.jpg|a cat, asleep|0.5\n1.jpg|café|-2\n",
    "spaces": 'file_name , text , score\n 0.jpg, "a cat, asleep" , 0.5\n1.jpg, café ,-2 \n',
    "all quoted": '"file_name","text","score"\n"0.jpg","a cat, asleep","0.5"\n"1.jpg","café","-2"',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header in words": CLEAN.replace("file_name", "File Name"),
    "filename": CLEAN.replace("file_name", "FILENAME"),
    "minus sign and exponent": CLEAN.replace("-2", "\u22122e0"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(name):
    assert read(SAME[name]) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "N/A", "-7"], [1, None, None, -7]),
        (["1", "inf", "null"], [1.0, float("inf"), None]),
        (["-1,234.5", "0.5", "1,000"], [-1234.5, 0.5, 1000.0]),
        (["-1.234,5", "0,5", "1.000"], [-1234.5, 0.5, 1000.0]),
        (["1\u00a0234,5", "7"], [1234.5, 7.0]),
        (["TRUE", "false", "None"], [True, False, None]),
        (["2024-01-31", "2024-02-01"], [date(2024, 1, 31), date(2024, 2, 1)]),
        *(
            (days, [date(2024, 1, 31), date(2024, 2, 1)])
            for days in (
                ["31/01/2024", "01/02/2024"],
                ["1/31/2024", "2/1/2024"],
                ["31.01.2024", "01.02.2024"],
                ["2024/01/31", "2024/02/01"],
                ["31 Jan 2024", "1 February 2024"],
                ["Jan 31, 2024", "Feb 1, 2024"],
            )
        ),
        (["2024-01-31 10:00", "2024-02-01"], [datetime(2024, 1, 31, 10), datetime(2024, 2, 1)]),
        (["2024-01-31T10:00:00+02:00"], [datetime(2024, 1, 31, 8, tzinfo=timezone.utc)]),
    ],
)
def test_types(cells, values):
    found = read_cells(cells)
    assert (found, [type(value) for value in found]) == (values, [type(value) for value in values])


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["+4420", "+4930"],
        ["123456789012345678901234567890", "1"],
        ["9007199254740993", "0.5"],
        ["12e345", "1"],
        ["None", "NA", "Smith"],
        ["NA"],
    ],
)
def test_codes_and_names_stay_as_written(cells):
    assert read_cells(cells) == cells


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: .*'01/02/2024' may give the day or the month first"),
        (["2024-01-31", "2024-02-31"], "line 3: .*'2024-02-31' is not a date"),
        (["1", "2", "#DIV/0!"], "line 4: .*'#DIV/0!' is not a plain number"),
        (["1,200", "35,000"], "line 2: .*'1,200' is not a plain number"),
        (["12,34.5", "0.5"], "line 2: .*'12,34.5' is not a plain number"),
        (["(3)", "(4)", "5"], r"line 2: .*'\(3\)' is not a plain number"),
        (["true", "false", "maybe"], "line 4: .*'maybe' is neither true nor false"),
    ],
)
def test_an_ambiguous_column_stays_text_with_a_warning(cells, told):
    with pytest.warns(fs.DataWarning, match=rf"metadata\.csv: {told}"):
        assert read_cells(cells) == cells


def test_a_list_of_classes_is_no_decimal():
    with pytest.warns(fs.DataWarning):
        assert read_cells(['"1,2"', "3"], ",") == ["1,2", "3"]


@pytest.mark.parametrize(
    ("separator", "cell", "value"), [(";", "0,5", 0.5), (";", "1.000,5", 1000.5), ("\t", "1.000,5", 1000.5)]
)
def test_a_point_beside_decimal_commas_is_not_guessed_at(separator, cell, value):
    text = f"file_name;a;b\n0.jpg;{cell};1.200\n1.jpg;1,250;7".replace(";", separator)
    with pytest.warns(fs.DataWarning, match=r"'1\.200'"):
        assert read(text) == {"a": [value, 1.25], "b": ["1.200", "7"]}


def test_quotes_in_a_file_written_without_quoting():
    cells = ['"Hello," he said', '"unclosed', 'and 5"']
    assert read_cells(cells, "\t") == cells


def test_unnamed_and_repeated_columns_are_kept():
    assert read(",file_name,x,X\n5,0.jpg,1,2", 1) == {"column_1": [5], "x": [1], "X_1": [2]}


def test_a_short_row():
    with pytest.warns(fs.DataWarning, match="line 3 has 2 of the header's 3 cells"):
        assert read(CLEAN.replace(",-2", ""))["score"] == [0.5, None]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.replace('"', ""), "line 2 has 4 cells, and the header has 3"),
        (CLEAN.replace('asleep"', "asleep"), "line 2: a cell starts with a quote"),
        (CLEAN.replace("cat, ", "cat,\n").replace("café", '"café'), "line 4: a cell starts with a quote"),
        (CLEAN.encode("cp1252"), "line 3 is not UTF-8"),
        (CLEAN.replace("file_name", "photo"), "no column file_name; line 1 is 'photo,text,score'"),
        (CLEAN + "Total,,-1.5\n", "'Total' on line 4"),
        ("", "it is empty"),
    ],
)
def test_refusals(data, cause):
    with pytest.raises(fs.Error, match=rf"metadata\.csv: .*{cause}"):
        read(data)


@pytest.mark.parametrize("separator", ",;|\t")
def test_any_text_that_python_writes_comes_back(separator):
    rng = random.Random(ord(separator))
    letters = "a é,;|\"'\\" + ("\t" if separator == "\t" else "\t\n\r")
    cells = [[f"<{''.join(rng.choices(letters, k=rng.randrange(8)))}>" for _ in range(10)] for _ in range(30)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([["file_name", *(f"c{i}" for i in range(30))]])
    writer.writerows([f"{i}.jpg", *row] for i, row in enumerate(zip(*cells, strict=True)))
    assert list(read(text.getvalue(), 10).values()) == cells
