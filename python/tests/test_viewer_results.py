"""The viewer's histograms, filters and loader code mean the rows that it shows."""

import datetime
import decimal
import math
import random

import numpy as np
import pyarrow as pa
import pytest

import ferrosql as fs
from ferrosql._viewer.engine import Engine, Request
from support.viewer import HOSTILE, colour, film, tone

ROWS = 300
START = datetime.datetime(2020, 1, 1)
COLUMNS = {
    "few": (pa.int32(), lambda rng: rng.choice([8000, 16000, -1])),
    "small": (pa.int8(), lambda rng: rng.randint(-128, 127)),
    "extreme": (pa.int64(), lambda rng: rng.choice([-(2**63), 2**63 - 1, rng.getrandbits(63)])),
    "hash": (pa.uint64(), lambda rng: rng.choice([2**64 - 1, rng.getrandbits(64)])),
    "close": (pa.int64(), lambda rng: 2**60 + rng.randint(0, 20)),
    "tail": (pa.int64(), lambda rng: 1 + int(rng.lognormvariate(3, 2))),
    "edges": (pa.float32(), lambda rng: rng.choice([-0.0, math.nan, -math.inf, rng.randint(-10, 10) / 10])),
    "huge": (pa.float64(), lambda rng: rng.choice([1.7976931348623157e308, -1.7e308, 5e-324, math.inf, -math.nan])),
    "tiny": (pa.float64(), lambda rng: rng.lognormvariate(-30, 3)),
    "narrow": (pa.float64(), lambda rng: rng.choice([1.0, math.nextafter(1, 2)])),
    "constant": (pa.float64(), lambda _: 0.0),
    "money": (pa.decimal128(9, 2), lambda rng: decimal.Decimal(rng.randint(0, 100)) / 100),
    "flag": (pa.bool_(), lambda rng: rng.random() < 0.3),
    "day": (pa.date32(), lambda rng: START.date() + datetime.timedelta(rng.randint(0, 900))),
    "moment": (pa.timestamp("us", "Asia/Tokyo"), lambda rng: START + datetime.timedelta(rng.random() * 3)),
    "second": (pa.timestamp("ms"), lambda rng: START + datetime.timedelta(seconds=rng.randint(0, 5))),
    "void": (pa.string(), lambda _: None),
    HOSTILE[2] + HOSTILE[3]: (pa.string(), lambda rng: rng.choice([*HOSTILE, "nul\0"])),
    "select": (pa.struct({"it's": pa.int64()}), lambda rng: {"it's": rng.choice([None, rng.randint(0, 99)])}),
}


def engine_of(path="data", **columns):
    fs.write(pa.table(columns), path)
    return Engine(path, None, 1 << 30)


def ids(engine, request):
    return [int(row[0]) for row in engine.rows(request, 0, 1000)]


@pytest.mark.parametrize("name", COLUMNS, ids=lambda name: name[:8])
def test_a_click_keeps_the_rows_that_its_bar_counted(name):
    rng, (of, draw) = random.Random(name), COLUMNS[name]
    engine = engine_of(**{name: pa.array([None if rng.random() < 0.1 else draw(rng) for _ in range(ROWS)], of)})
    text = "FROM data ORDER BY sample_id DESC; -- newest first"
    bars = engine.histogram(Request(text), 0)["bars"]
    found = [ids(engine, Request(text, ((0, (bar,)),))) if bars[bar]["count"] else [] for bar in range(len(bars))]
    assert [len(rows) for rows in found] == [bar["count"] for bar in bars]
    assert sorted(row for rows in found for row in rows) == list(range(ROWS))
    for _ in range(3):
        picked = tuple(sorted(rng.sample(range(len(bars)), rng.randint(1, len(bars)))))
        request = Request(text, ((0, picked),))
        assert ids(engine, request) == sorted((row for bar in picked for row in found[bar]), reverse=True)
        kept = [bar["kept"] for bar in engine.histogram(request, 0)["bars"]]
        assert kept == [bar["count"] * (at in picked) for at, bar in enumerate(bars)]


def test_filters_combine_and_read_as_one_would_write_them():
    engine = engine_of(name=list(map(str, range(100))), kind=["cat", "dog", "dog", "eel"] * 25, n=range(100))
    result = engine.run(Request("select * from data;", ((1, (0, 2)), (2, (2, 3, 19)))))
    where = """WHERE "kind" IN ('dog', 'eel')\n  AND ("n" BETWEEN 10 AND 19 OR "n" BETWEEN 95 AND 99)"""
    assert (result["sql"], result["count"], result["unfiltered"]) == (f"SELECT * FROM data\n{where}", 12, 100)
    assert [found["label"] for found in result["filters"]] == ["dog, eel", "10 \u2013 19, 95 \u2013 99"]
    assert engine.histogram(Request("FROM data"), 0) == {"bars": [], "spans": 0, "note": "all distinct"}
    # A filter applies to the rows that were shown, after their limit.
    assert ids(engine, Request("FROM data WHERE kind <> ';' LIMIT 4;", ((1, (0,)),))) == [1, 2]


def test_blobs_are_read_only_for_what_is_looked_at():
    engine = engine_of(image=[colour(n % 12) for n in range(200)], n=range(200))

    def blobs_read(method, text, *arguments):
        before = fs.io_stats().blobs
        getattr(engine, method)(Request(text), *arguments)
        return fs.io_stats().blobs - before

    text = "FROM data ORDER BY n DESC"
    assert blobs_read("run", text) == 1
    assert [blobs_read(*call) for call in [("rows", text, 0, 200), ("histogram", text, 1), ("code", text)]] == [0] * 3
    assert blobs_read("thumbnail", text, 150, 2, 96) == 1
    text = "SELECT n, image_brightness(image) AS light FROM data"
    assert [facet["readsBlobs"] for facet in engine.run(Request(text))["facets"]] == [False, True]
    assert (blobs_read("histogram", text, 0), blobs_read("rows", text, 60, 70)) == (0, 10)
    # The ten that were shown are remembered, unless another has taken their place.
    assert 190 <= blobs_read("histogram", text, 1) <= 200


def test_a_long_sound_is_not_read_whole_for_its_facts_or_a_part_of_it():
    engine, before = engine_of(audio=[tone(200)] * 3), fs.io_stats()
    request = Request("SELECT *, audio_info(audio) AS info FROM data")
    assert [facet["name"] for facet in engine.run(request)["facets"]][-1] == "info.seconds"
    assert engine.rows(request, 0, 3)[2][-1].endswith("seconds: 200}")
    assert engine.excerpt(request, 1, 2, 2_000_000, 2_000_100) == tone(200)[2_000_000:2_000_100]
    assert fs.io_stats().blob_bytes - before.blob_bytes < 100_000


def test_a_large_datasets_embeddings_are_read_for_details_alone():
    vectors = np.random.default_rng(0).random((120_000, 32), np.float32)
    vectors[100_000, 0] = 7.5
    engine = engine_of(vector=pa.FixedSizeListArray.from_arrays(vectors.ravel(), 32))
    before, request = fs.io_stats(), Request("FROM data")
    assert engine.run(request)["columns"][2]["isUnread"]
    [stored] = engine.details(request, 100_000)["stored"]
    assert stored["value"].startswith("[7.5, ") and fs.io_stats().bytes - before.bytes < vectors.nbytes / 4
    beside = (
        "SELECT a.sample_id, b.vector FROM data a JOIN data b ON b.sample_id = a.sample_id + 1 WHERE a.sample_id < 2"
    )
    assert not engine.run(Request(beside))["columns"][1]["isUnread"]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("SELECT sample_id FROM data WHERE sample_id = 1", ["b"]),
        ("WITH t AS (SELECT sample_id AS id FROM data) SELECT id AS sample_id FROM t ORDER BY 1 DESC LIMIT 1", ["c"]),
        ("SELECT DISTINCT ON (other) sample_id FROM data ORDER BY other", ["c"]),
        ("SELECT sample_id, count(*) FROM data JOIN data b USING (sample_id) GROUP BY 1 ORDER BY 1", ["a"]),
        ("SELECT sample_id FROM data UNION ALL SELECT sample_id FROM data", ["a"]),
        ("SELECT other AS sample_id FROM data", []),
        ("SELECT sample_id + 1 AS sample_id FROM data", []),
        ("SELECT count(*) - 1 AS sample_id FROM data", []),
        ("SELECT sample_id FROM data WHERE other < 0 UNION ALL SELECT other FROM data", []),
        ("FROM (VALUES (1)) AS t(sample_id)", []),
    ],
)
def test_details_follow_only_the_datasets_own_sample_id(text, stored):
    details = engine_of(basename=list("abc"), other=[2, 1, 0]).details(Request(text), 0)
    assert [field["value"] for field in details["stored"] if field["name"] == "basename"] == stored


def loaded(engine, request):
    names = {}
    exec(engine.code(request)["code"], names)
    return list(names["loader"])


@pytest.mark.parametrize(
    "request_",
    [
        Request("SELECT * FROM data"),
        Request("FROM data ORDER BY random() LIMIT 5;"),
        Request("SELECT sample_id, image_resize(image, 50) AS small, image_sharpness(image) FROM data -- \\"),
        Request('SELECT min(sample_id) AS sample_id, count(*) AS "n" FROM data GROUP BY sample_id % 3'),
        *(Request("FROM data WHERE sample_id > 0", ((1, (bar,)),)) for bar in range(len(HOSTILE))),
    ],
)
def test_the_loader_code_gives_the_rows_shown(request_):
    name = HOSTILE[3] + HOSTILE[5]
    columns = {"image": [colour(n) for n in range(16)], name: HOSTILE * 2, HOSTILE[4]: [0.5, None] * 8}
    engine = engine_of('it\'s """ \\ {a}', **columns, count=[None, 3] * 8, mask=[colour(0), None] * 8)
    fs.delete('it\'s """ \\ {a}', where="sample_id < 3")
    [batch] = loaded(engine, request_)
    assert sorted(batch["sample_id"].tolist()) == sorted(ids(engine, request_)) != []
    assert list(batch) == [column["name"] for column in engine.run(request_)["columns"]]
    assert "image" not in batch or batch["image"].shape[1:] == (3, 224, 224)


def test_the_loader_code_decodes_audio_and_video():
    engine = engine_of(audio=[tone(0.5), tone(1)], video=[film(1), film(2)])
    [batch] = loaded(engine, Request("SELECT audio, video FROM data"))
    assert (batch["audio"].shape[-1], batch["video"].shape) == (16000, (2, 8, 3, 224, 224))
