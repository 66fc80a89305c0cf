"""A Query in a notebook, through IPython's own display machinery."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from PIL import Image
from traitlets.config import Config

import ferrosql as fs
from support import recordings
from support.viewer import HOSTILE, colour, film, number_of, tone


class Output(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self.texts = html, [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def media(self, tag):
        return [base64.b64decode(found["src"].split(",")[1]) for name, found in self.elements if name == tag]


@pytest.fixture
def show():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def show(value):
        shell.user_ns["value"] = value
        with capture_output() as captured:
            shell.run_cell("display(value)").raise_error()
        assert (captured.stdout, captured.stderr) == ("", "")
        [output] = captured.outputs
        return Output(output.data["text/html"]) if "text/html" in output.data else None

    yield show
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def query_of(**columns):
    fs.write(pa.table(columns), "data")
    return fs.sql("FROM 'data'")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("FROM 'data'", range(10)),
        ("SELECT image AS picture FROM 'data' ORDER BY n DESC", range(12, 2, -1)),
        ("SELECT a.image FROM 'data' a JOIN 'data' b USING (n) WHERE b.n > 9 ORDER BY n", [10, 11, 12]),
        ("FROM read_ferroload('data', refs => true) LIMIT 2 OFFSET 4", [4, 5]),
    ],
)
def test_only_the_blobs_of_the_rows_shown_are_read(show, text, numbers):
    images = [colour(n) for n in range(13)]
    query_of(image=images, n=range(13))
    query, before = fs.sql(text), fs.io_stats()
    output = show(query)
    assert fs.io_stats().blobs - before.blobs == len(numbers)
    assert fs.io_stats().blob_bytes - before.blob_bytes == sum(len(images[n]) for n in numbers)
    assert [number_of(image) for image in output.media("img")] == list(numbers)
    assert {Image.open(io.BytesIO(image)).size for image in output.media("img")} == {(192, 128)}
    assert output.texts[-1] == ("The first 10 rows" if len(numbers) == 10 else f"{len(numbers)} rows")


def test_a_function_of_blobs_runs_on_the_rows_shown(show):
    query_of(image=[colour(n) for n in range(30)])
    before = fs.io_stats()
    assert show(fs.sql("SELECT image_info(image)['width'] AS w FROM 'data'").preview(4)).texts.count("600") == 4
    assert fs.io_stats().blobs - before.blobs == 4


@pytest.mark.parametrize("layout", ["table", "grid"])
def test_a_folder_shows_players_and_thumbnails_of_the_size_asked_for(show, layout):
    files = {"a.png": colour(3), "b.wav": tone(0.5), "c.webm": film(1)}
    Path("folder").mkdir()
    for name, content in files.items():
        Path("folder", name).write_bytes(content)
    output = show(fs.read_folder("folder").preview(size=30, layout=layout))
    assert [Image.open(io.BytesIO(image)).size for image in output.media("img")] == [(60, 40)]
    assert (output.media("audio"), output.media("video")) == ([files["b.wav"]], [files["c.webm"]])
    assert any("8,000 Hz" in text and "0.50 s" in text for text in output.texts)


def test_a_video_that_is_too_large_to_embed_shows_a_frame(show):
    output = show(query_of(video=[recordings.film(12, "avi", "rawvideo", size=(320, 240))]))
    assert [Image.open(io.BytesIO(image)).size for image in output.media("img")] == [(320, 240)]
    assert output.media("video") == []


def test_text_stays_text(show):
    output = show(query_of(**{HOSTILE[0]: HOSTILE, HOSTILE[1]: [{HOSTILE[0]: [text]} for text in HOSTILE]}))
    assert {tag for tag, _ in output.elements} == {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(filter(None, HOSTILE)) <= set(output.texts)
    grid = show(fs.sql("FROM 'data'").preview(layout="grid"))
    assert {(tag, name) for tag, found in grid.elements for name in found} == {
        ("div", name) for name in ("class", "style", "title")
    }


def test_broken_media_are_marked_and_the_rest_is_shown(show):
    script = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    output = show(
        query_of(
            image=[b"<html>404</html>", colour(1), colour(2)[:900], b"", script, None],
            audio=[tone(1)[:20], *[None] * 5],
            extra=[b"\0" * 1500, *[None] * 5],
        )
    )
    assert [number_of(image) for image in output.media("img")] == [1]
    assert [output.texts.count(text) for text in ("broken image", "broken audio", "1.5 kB")] == [4, 1, 1]
    assert "image/svg" not in output.html and "<svg" not in output.html

    [shard] = Path("data/shards").iterdir()
    shard.unlink()
    output = show(fs.sql("SELECT image, sample_id + 70 FROM 'data' LIMIT 2"))
    assert output.texts.count("broken image") == 2 and "71" in output.texts and shard.name in output.html


def test_an_output_is_bounded(show):
    fs.write(pa.table({"audio": [tone(200), *[tone(55)] * 9]}), "long")
    before = fs.io_stats()
    output = show(fs.sql("FROM 'long'"))
    assert "WAV · 8,000 Hz · 1 ch · 200.00 s · 3.2 MB, too large to embed" in output.texts
    assert len(output.media("audio")) == 4 and len(output.html) < 5_400_000
    assert fs.io_stats().blob_bytes - before.blob_bytes < 9_500_000

    noise = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)).save(noise, "PNG")
    output = show(query_of(image=[noise.getvalue()] * 40).preview(40, size=300))
    assert 0 < len(output.media("img")) < 40 and len(output.html) < 6_800_000

    wide = ", ".join(f"{n} AS c{n}" for n in range(100))
    output = show(fs.sql(f"SELECT repeat('é', 1000000) AS long, range(1000000) AS many, {wide}"))
    assert len(output.html) < 20_000 and output.texts[-1] == "1 row, and 40 of 102 columns"


def test_values_of_every_type_are_readable(show):
    values = {
        "0.1": pa.array([0.1], pa.float32()),
        "18446744073709551615": pa.array([2**64 - 1], pa.uint64()),
        "1970-01-01 00:00:00.000000001": pa.array([1], pa.timestamp("ns")),
        "{a: [1, NULL], b: <2 B>}": pa.array([{"a": [1, None], "b": b"xy"}]),
        "[{key: k, value: true}]": pa.array([[("k", True)]], pa.map_(pa.string(), pa.bool_())),
        "rose": pa.array(["rose"]).dictionary_encode(),
        "view": pa.array(["view"], pa.string_view()),
        "3 ms": pa.array([3], pa.duration("ms")),
        "[1, 2]": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[[1, 2]]])),
        "NULL": pa.nulls(1),
    }
    session = fs.Session()
    session.register("t", pa.table(list(values.values()), [f"c{n}" for n in range(len(values))]))
    assert show(session.sql("FROM t")).texts[-len(values) - 1 : -1] == list(values)


def test_statements_plans_empty_results_and_errors(show):
    query_of(name=["a"])
    assert show(fs.Session().sql("CREATE VIEW v AS SELECT 1")) is None
    assert "FerroloadScanExec" in show(fs.sql("EXPLAIN SELECT name FROM 'data'")).html
    assert show(fs.sql("SELECT name FROM 'data' WHERE false")).texts == ["name", "text", "0 rows"]
    assert show(fs.sql("SELECT name::INT FROM 'data'")).texts[0].startswith("QueryError: ")
    with pytest.raises(fs.ArgumentError, match="rows must be at most 1000"):
        fs.sql("FROM 'data'").preview(10**6)
