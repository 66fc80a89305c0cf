"""`audio_info` and `video_info` describe what the decoders give."""

import io

import av
import pytest

import ferrosql as fs
from support import films, sounds
from support.pictures import encode, photo
from support.recordings import film, load, table, tones

AUDIO_FORMATS = {
    "wav": "wav", "aiff": "aiff", "flac": "flac", "mp3": "mp3", "vorbis": "ogg", "opus": "opus", "adts": "aac",
    "m4a": "m4a", "webm opus": "webm", "mkv aac": "mkv",
}  # fmt: skip
VIDEO_FORMATS = {"mp4": "mp4", "mov": "mov", "matroska": "mkv", "webm": "webm", "avi": "avi"}


def info(kind, data):
    session = fs.Session()
    session.register("files", table(data))
    return session.sql(f"SELECT {kind}_info(blob) FROM files").to_arrow()[0][0].as_py()


@pytest.mark.parametrize("name", sounds.ENCODINGS)
def test_audio(name):
    found, samples = info("audio", sounds.encoded(name)), load(sounds.encoded(name), fs.Audio())
    assert (found["sample_rate"], found["channels"]) == (48000, 2)
    assert found["seconds"] == pytest.approx(
        len(samples) / 48000, abs=0.025 if "mkv" in name or "webm" in name else 1e-9
    )
    assert name not in AUDIO_FORMATS or found["format"] == AUDIO_FORMATS[name]


@pytest.mark.parametrize("name", films.ENCODINGS)
def test_video(name):
    expected = {"format": VIDEO_FORMATS[films.ENCODINGS[name][0]], "width": 96, "height": 64, "fps": 25, "seconds": 2.4}
    assert info("video", films.encoded(name)) == pytest.approx(expected)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_a_video_is_upright_and_its_sound_is_audio(format):
    data = film(25, format, turn=(90, False), sound=("aac", tones(1, 16000, 6), 16000))
    video, audio = info("video", data), info("audio", data)
    assert (video["width"], video["height"], audio["sample_rate"], audio["channels"]) == (64, 96, 16000, 6)


def test_other_files_give_null():
    others = [b"", b"RIFF", encode(photo(20, 20)), encode(photo(20, 20), format="WEBP"), b"\xff\xfe" + b"a\0" * 999]
    assert [info("audio", data) for data in [*others, film(2)]] == [None] * 6
    assert [info("video", data) for data in [*others, sounds.encoded("m4a"), sounds.encoded("webm opus")]] == [None] * 7


def test_real_videos(sample_files):
    for path in (sample_files / "video").glob("*.*"):
        if path.suffix != ".md":
            with av.open(io.BytesIO(path.read_bytes())) as container:
                stream, found = container.streams.best("video"), info("video", path.read_bytes())
                expected = (stream.width, stream.height, float(stream.average_rate))
                assert (found["width"], found["height"], found["fps"]) == pytest.approx(expected), path.name
                assert found["seconds"] == pytest.approx(container.duration / 1e6, abs=0.05), path.name
