"""What `ferrosql view` serves, and to whom."""

import io
import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from PIL import Image

import ferrosql as fs
from support import recordings, stores
from support.pictures import encode, photo
from support.viewer import colour, film, number_of, tone, viewing

DOCUMENTS = [
    b"<!doctype html><script>alert(1)</script>",
    b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>",
    b"<?xml version='1.0'?><html xmlns='http://www.w3.org/1999/xhtml'/>",
    b"%PDF-1.4",
]
SOUND = tone(200)


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    images = [colour(1), encode(photo(300, 200), "TIFF"), colour(2)[:900], None, *DOCUMENTS]
    path = tmp_path_factory.mktemp("viewer") / "data"
    fs.write(pa.table({"image": images, "audio": [SOUND] + [None] * 7, "clip": [None] * 7 + [film(2)]}), path)
    with viewing(path) as viewer:
        yield viewer


def test_it_listens_on_loopback_alone(viewer):
    processes = [psutil.Process(viewer.process.pid), viewer.engine()]
    listening = [found.laddr for process in processes for found in process.net_connections() if not found.raddr]
    assert listening == [("127.0.0.1", viewer.port)]


def test_every_path_needs_the_token_and_our_own_host(viewer):
    result = viewer.run()["id"]
    for path in ["", "main.js", "api/dataset", f"api/{result}/blob?row=0&column=2"]:
        for host in (f"127.0.0.1:{viewer.port}", "localhost:9000"):
            assert viewer.request(path, headers={"Host": host}).status == 200
        for host in ("example.test", "127.0.0.1.example.test", f"localhost:{viewer.port}@example.test", ""):
            assert viewer.request(path, headers={"Host": host}).status == 403
        for prefix in ("/", "//", "/%C3%A9/", f"/{'0' * 32}/", viewer.prefix[:-2] + "/"):
            answer = viewer.request(prefix + path)
            assert answer.status == 403 and viewer.prefix[1:-1] not in f"{answer.headers}{answer.body}"
    assert viewer.request("/api/run", json.dumps({"sql": "FROM data"})).status == 403
    assert viewer.request("api/dataset", headers={"Sec-Fetch-Site": "same-site"}).status == 403
    assert viewer.request(viewer.prefix[:-1]).headers["Location"] == viewer.prefix


def test_only_the_pages_own_files_are_served(viewer):
    policy = viewer.request("").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    for path in ["../server.py", "..%2Fserver.py", "/etc/passwd", "page/main.js", "api", "api/x/y"]:
        assert viewer.request(viewer.prefix + path).status == 404


def test_no_blob_is_served_as_a_document(viewer):
    result = viewer.run()
    for row, content in enumerate(DOCUMENTS, 4):
        answer = viewer.fetch(result, "blob", row=row, column=2)
        assert (answer.body, answer.headers["Content-Type"]) == (content, "application/octet-stream")
        assert answer.headers["Content-Disposition"].startswith("attachment")
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in answer.headers["Content-Security-Policy"]
        assert viewer.fetch(result, "thumbnail", row=row, column=2, side=96).json["kind"] == "DecodeError"
        assert viewer.get(result, "details", row=row)["fields"][2]["start"] == content.decode()


def test_columns_are_told_by_their_content(viewer):
    result = viewer.run("SELECT image AS a, audio AS b, clip AS c, sha256(basename) AS d, basename FROM data")
    assert [column["kind"] for column in result["columns"]] == ["image", "audio", "video", "bytes", None]


def test_sound_in_a_container_of_video_is_sound(viewer):
    sound = recordings.by_ffmpeg(recordings.tones(0.2, 48000), 48000, "mp4", "aac")
    assert viewer.run(f"SELECT x'{sound.hex()}' AS speech")["columns"][0]["kind"] == "audio"


def test_thumbnails(viewer):
    result = viewer.run()
    assert number_of(viewer.fetch(result, "thumbnail", row=0, column=2, side=96).body) == 1
    for side, size in [(96, (96, 64)), (768, (300, 200))]:
        answer = viewer.fetch(result, "thumbnail", row=1, column=2, side=side)
        assert Image.open(io.BytesIO(answer.body)).size == size
        assert answer.headers["Content-Type"] in ("image/jpeg", "image/png")
    assert viewer.fetch(result, "thumbnail", row=2, column=2, side=96).json["kind"] == "DecodeError"
    assert viewer.fetch(result, "thumbnail", row=3, column=2, side=96).status == 404
    pixels = viewer.run("SELECT image_tensor(image, 50) FROM data LIMIT 1")
    assert number_of(viewer.fetch(pixels, "thumbnail", row=0, column=0, side=96).body) == 1


def test_details_have_the_facts_and_the_columns_that_were_not_selected(viewer):
    details = viewer.get(viewer.run("SELECT sample_id, image, audio FROM data"), "details", row=0)
    assert details["fields"][1]["summary"].startswith("PNG · 600 \u00d7 400")
    assert details["fields"][2]["summary"] == "WAV · 8,000 Hz · 1 ch · 200.00 s · 3.2 MB"
    stored = {field["name"]: field["value"] for field in details["stored"]}
    assert stored["audio_len"] == str(len(SOUND)) and "image" not in stored
    assert "64 \u00d7 48" in viewer.get(viewer.run("SELECT clip FROM data"), "details", row=7)["fields"][0]["summary"]


def test_ranges(viewer):
    result, length, rng = viewer.run("SELECT audio FROM data"), len(SOUND), random.Random(1)

    def ask(wanted):
        return viewer.fetch(result, "blob", {"Range": wanted}, row=0, column=0)

    cases = {"0-0": (0, 1), "-5": (length - 5, length), "-99999999": (0, length), "7-99999999": (7, length)}
    cases |= {"0-": (0, 256 << 10), "100-": (100, 100 + (2 << 20)), f"{length - 1}-": (length - 1, length)}
    cases |= {f"{a}-{b - 1}": (a, b) for a, b in (sorted(rng.sample(range(length), 2)) for _ in range(5))}
    for wanted, (start, stop) in cases.items():
        answer = ask(f"bytes={wanted}")
        assert (answer.status, answer.headers["Content-Range"]) == (206, f"bytes {start}-{stop - 1}/{length}")
        assert answer.body == SOUND[start:stop] and answer.headers["Content-Type"] == "audio/wav"
    for wanted in (f"bytes={length}-", "bytes=-0"):
        assert (ask(wanted).status, ask(wanted).headers["Content-Range"]) == (416, f"bytes */{length}")
    for wanted in ("bytes=-", "bytes=0-1,5-6", "lines=1-2"):
        assert (ask(wanted).status, ask(wanted).body) == (200, SOUND)


def test_bad_requests_get_a_reason(viewer):
    result = viewer.run()
    bodies = ["", "[]", "{}", '{"sql": 1}', '{"sql": "\\ud800"}', "[" * 100_000, '{"sql": "", "picks": {"0": [-1]}}']
    answers = [viewer.request("api/run", body) for body in bodies]
    answers += [viewer.attempt("FROM data", picks) for picks in ({99: [0]}, {1: [999]})]
    answers += [viewer.fetch(result, "rows", start=start, count=count) for start, count in [(-1, 1), (0, 10**6)]]
    answers += [viewer.fetch(result, "histogram", facet=99), viewer.fetch(result, "details")]
    assert {(answer.status, answer.json["kind"]) for answer in answers} == {(400, "ArgumentError")}
    assert "nothing" in viewer.attempt("SELECT nothing FROM data").json["error"]
    assert viewer.fetch(result, "details", row=8).json["kind"] == "NoSuchRowError"
    for row, column in [(8, 2), (0, 1), (0, 99), (2**53, 2**53)]:
        assert viewer.fetch(result, "blob", row=row, column=column).status == 404
    assert viewer.get(result, "rows", start=2**53, count=1) == []
    assert viewer.request("api/run", headers={"Content-Length": "2000000"}, method="POST").status == 413


@stores.on("s3", "http")
def test_a_remote_dataset_moves_only_what_is_looked_at(store, no_cache):
    fs.write(pa.table({"image": [colour(n) for n in range(4)], "audio": [SOUND] * 4}), "data")
    with viewing(store.upload()) as viewer:
        result = viewer.run("SELECT image, audio FROM data")
        assert number_of(viewer.fetch(result, "thumbnail", row=3, column=0, side=96).body) == 3
        part = viewer.fetch(result, "blob", {"Range": "bytes=3000000-3000999"}, row=2, column=1)
        assert part.body == SOUND[3_000_000:3_001_000]
        assert store.url() in viewer.get(result, "code")["code"]
    assert 1000 < store.proxy.received(r"\.tar") < 200_000


def test_the_browser_gets_an_address_that_works_once(monkeypatch):
    fs.write(pa.table({"n": [1]}), "data")
    os.mkfifo("opened")
    Path("browser").write_text('#!/bin/sh\necho "$1" > opened\n')
    Path("browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", str(Path("browser").resolve()))
    with viewing("data", "--open") as viewer:
        ticket = "/" + Path("opened").read_text().strip().rpartition("/")[2]
        assert ticket not in viewer.prefix and viewer.request(ticket).headers["Location"] == viewer.prefix
        assert viewer.request(ticket).status == 403


def test_the_command_says_what_is_wrong():
    fs.write(pa.table({"n": [1]}), "data")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "missing": ["missing"],
            "cannot listen on port": ["data", "--port", str(taken.getsockname()[1])],
            "at least 500MB": ["data", "--memory-limit", "lots"],
        }
        for message, arguments in cases.items():
            command = [sys.executable, "-m", "ferrosql", "view", *arguments]
            ended = subprocess.run(command, capture_output=True, text=True)
            assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1) and message in ended.stderr
