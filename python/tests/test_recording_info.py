"""`audio_info` and `video_info` in SQL."""

import functools

import av
import numpy as np
import pytest

from support.bad_images import GOOD
from support.engines import ENGINES, applied, every_engine
from support.queries import measure, quoted
from support.recordings import by_ffmpeg, by_soundfile, film, store, tones
from support.remote import KB

NEITHER = {"null": None, "empty": b"", "html": b"<html>" * 99, "image": GOOD}


@functools.cache
def large_files():
    """{name: (bytes, seconds)}, each of 250 KB or more."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 48_000 * 24)).astype(np.float32)
    video = {"size": (480, 360), "noise": 40, "qp": "10", "preset": "ultrafast"}
    return {
        "audio wav": (by_soundfile(noise, 48_000), 24),
        "audio flac": (by_soundfile(noise, 48_000, "FLAC"), 24),
        "audio mp3": (by_ffmpeg(noise, 48_000, "mp3", "libmp3lame"), 24),
        "audio ogg": (by_soundfile(noise, 48_000, "OGG"), 24),
        "video mp4": (film(**video), 2),
        "video mkv": (film(format="matroska", **video), 2),
    }


@every_engine
def test_audio_info(query):
    samples = tones(1.5, 48_000, 2)
    files = {
        "wav": by_soundfile(samples, 48_000),
        "flac": by_soundfile(samples, 48_000, "FLAC"),
        "ogg": by_soundfile(samples, 48_000, "OGG"),
        "mp3": by_ffmpeg(samples, 48_000, "mp3", "libmp3lame"),
        "opus": by_ffmpeg(samples, 48_000, "opus", "libopus"),
    }
    others = NEITHER | {"silent film": film(5)}
    expected = {"sample_rate": 48_000, "channels": 2, "seconds": pytest.approx(1.5, abs=0.001)}
    found = applied(query, "audio_info(image)", files | others)
    assert found == {name: {"format": name, **expected} for name in files} | dict.fromkeys(others)


@every_engine
def test_video_info(query):
    files = {"mp4": film(), "mkv": film(format="matroska"), "webm": film(format="webm", codec="libvpx")}
    others = NEITHER | {"sound": by_soundfile(tones(0.1, 8000), 8000)}
    expected = {"width": 96, "height": 64, "fps": pytest.approx(25), "seconds": pytest.approx(2)}
    found = applied(query, "video_info(image)", files | others)
    assert found == {name: {"format": name, **expected} for name in files} | dict.fromkeys(others)


def test_real_files_agree_with_ffmpeg(sample_files):
    paths = [
        path
        for kind in ("audio", "video")
        for path in (sample_files / kind).iterdir()
        if path.suffix not in ("", ".md")
    ]
    store({str(number): path.read_bytes() for number, path in enumerate(paths)})
    rows = ENGINES["ferrosql"]("SELECT audio_info(blob) AS audio, video_info(blob) AS video FROM 'data'").to_pylist()
    for path, row in zip(paths, rows, strict=True):
        with av.open(path) as container:
            sound, picture = container.streams.best("audio"), container.streams.best("video")
            assert (row["audio"] and (row["audio"]["sample_rate"], row["audio"]["channels"])) == (
                sound and (sound.rate, sound.channels)
            ), path
            assert (row["video"] and (row["video"]["width"], row["video"]["height"])) == (
                picture and (picture.width, picture.height)
            ), path
            # FFmpeg guesses a bare AAC stream's length from its first bit rate.
            if path.suffix != ".aac":
                seconds = (row["video"] or row["audio"])["seconds"]
                assert seconds == pytest.approx(container.duration / 1e6, rel=0.05), path


@pytest.mark.parametrize(("engine", "refs"), [("ferrosql", "false"), ("duckdb", "true")])
@pytest.mark.parametrize("place", ["disk", "store"])
def test_only_headers_are_read_wherever_they_lie(open_store, no_cache, engine, refs, place):
    files = large_files()
    assert files["video mp4"][0].index(b"moov") > 250 * KB
    store({name: data for name, (data, _) in files.items()})
    table = f"read_ferroload({quoted(open_store('s3').upload() if place == 'store' else 'data')}, refs => {refs})"
    for name, (data, seconds) in files.items():
        with measure() as read:
            found = ENGINES[engine](f"SELECT {name[:5]}_info(blob).seconds FROM {table} WHERE basename = '{name}'")
        assert found[0].to_pylist() == [pytest.approx(seconds, abs=0.01)], name
        assert read.blob_bytes <= 100 * KB < len(data) / 2, name
