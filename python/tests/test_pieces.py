"""A query's pieces, one after another, are the query."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from ferrosql import _native
from support import sources, writing
from support.writing import keyed, samples, table


@pytest.fixture
def data():
    for start, stop in [(0, 7), (7, 8), (8, 40)]:
        fs.write(table(samples(start, stop)), "data", mode="append")
    fs.write(writing.notes(range(0, 40, 3)), "data", layer="notes")


def by_spans(query, sizing):
    spans = _native.spans(query._native, sizing)
    pieces = [fs.Query(_native.within(query._native, start, end)).to_arrow() for start, end, _, _ in spans]
    assert all(rows in (None, len(piece)) for (_, _, rows, _), piece in zip(spans, pieces, strict=True))
    return pieces


@pytest.mark.parametrize(
    "text",
    [
        "FROM 'data'",
        "SELECT label + 1 AS sample_id, mask FROM 'data' AS d WHERE d.label <> 1 AND note IS NOT NULL",
        "WITH w AS (SELECT image FROM 'data' WHERE sample_id > 5) SELECT md5(image) FROM w WHERE md5(image) > '8'",
        "SELECT unnest([label, 9]) AS x, image FROM 'data'",
        "SELECT ferroload_read(image) FROM read_ferroload('data', refs => true, version => 2)",
        "FROM ferroload_layer('data', 'notes')",
        "FROM read_ferroload('data', lacking => 'notes') WHERE sample_id IN (1, 3, 38)",
    ],
)
def test_spans_of_a_scan(data, text):
    query, rng = fs.sql(text), random.Random(text)
    for sizing in [(1, 0, None), (rng.randrange(2, 9), 0, None), (1, 0, rng.randrange(1, 9))]:
        assert pa.concat_tables(by_spans(query, sizing)) == query.to_arrow()


def test_spans_leave_out_what_cannot_match_and_read_no_blob(data):
    fs.write(keyed(range(30), x=range(30)), "data", layer="begun")
    before = fs.io_stats().blobs

    def spans(text):
        return [span[:2] for span in _native.spans(fs.sql(text)._native, (1, 0, 20))]

    assert spans("FROM 'data'") == [(0, 20), (20, 40)]
    assert spans("FROM 'data' WHERE sample_id < 3") == [(0, 7)]
    assert spans("FROM read_ferroload('data', lacking => 'begun')") == [(30, 40)]
    assert spans("FROM 'data' WHERE 1 = 2") == []
    assert fs.io_stats().blobs == before


@pytest.mark.parametrize(
    "text",
    [
        "SELECT image FROM 'data' LIMIT 9",
        "SELECT image, label FROM 'data' ORDER BY label DESC",
        "SELECT md5(image) AS digest, mask FROM 'data' ORDER BY label LIMIT 30",
        "SELECT md5(image), CASE WHEN label = 1 THEN image ELSE mask END FROM 'data' ORDER BY label",
        "SELECT label, count(*) FROM 'data' GROUP BY 1 ORDER BY 1",
        "SELECT image, row_number() OVER (ORDER BY sample_id) FROM 'data' ORDER BY sample_id",
        "SELECT image FROM 'data' WHERE label = (SELECT max(label) FROM 'data') ORDER BY sample_id",
        "SELECT image FROM 'data' WHERE sample_id IN (SELECT label FROM 'data') ORDER BY sample_id",
        "SELECT image FROM 'data' WHERE random() < 2",
        "SELECT image FROM 'data' WHERE label < date_part('year', now())",
    ],
)
def test_other_queries_go_out_in_parcels_without_their_blobs(data, text):
    query, session, before = fs.sql(text), fs.Session()._native, fs.io_stats().blobs
    assert _native.spans(query._native, (4, 0, None)) is None
    shipped = [(parcel.pack(), parcel.needs_query) for parcel in _native.Parcels(query._native, (1, 0, 2), 0)]
    assert fs.io_stats().blobs == before
    parcels = [_native.Parcel.unpack(rows, query._native if needs else None, 0) for rows, needs in shipped]
    assert {parcel.rows for parcel in parcels[:-1]} == {2}
    assert [row for parcel in parcels for row in fs.Query(parcel.query(session)).rows()] == list(query.rows())


def test_a_blob_that_the_query_has_looked_into_is_still_shipped_as_a_cell(data):
    query = fs.sql("SELECT image, md5(image) FROM 'data' WHERE md5(image) > '4' ORDER BY sha256(image)")
    shipping = _native.for_shipping(query._native)
    (parcel,), rows = _native.Parcels(shipping, (1, 2**30, None), 0), list(query.rows())
    assert not any(row["image"] in parcel.pack()[0] for row in rows)
    arrived = _native.Parcel.unpack(parcel.pack(), shipping if parcel.needs_query else None, 0)
    assert list(fs.Query(arrived.query(fs.Session()._native)).rows()) == rows != []


def test_an_importer_is_cut_by_files_which_keep_the_types_of_all():
    for number, value in enumerate([1, 2.5, None]):
        members = [f"{number}.jpg", (f"{number}.json", json.dumps({"x": value, f"only{number}": True}))]
        sources.make_tar(f"tars/{number}.tar", members, compressed=number == 1)
        pq.write_table(pa.table({"x": [value], "image": [b"a"]}), f"{number}.parquet")
    for query in (
        fs.read_webdataset("tars"),
        fs.read_huggingface("*.parquet"),
        fs.sql("FROM read_parquet('*.parquet', filename => true)"),
    ):
        pieces = by_spans(query, (1, 0, 1))
        assert [piece["x"].to_pylist() for piece in pieces] == [[1.0], [2.5], [None]]
        assert pa.concat_tables(pieces) == query.to_arrow()
