"""Audio and video files are recognised by `read_folder` and by `write`."""

import json
from pathlib import Path

import pytest

import ferrosql as fs
from support import films, sounds
from support.recordings import by_ffmpeg, film, tones

_SOUNDS = {"wav": "wav", "aiff": "aiff", "flac": "flac", "mp3": "bare mp3", "ogg": "vorbis", "opus": "opus"}
_SOUNDS |= {"aac": "adts", "m4a": "m4a"}
_FILMS = {"mp4": "mp4", "mov": "mov", "mkv": "mkv", "webm": "vp9", "avi": "avi"}
FILES = {
    **{f"a.{end}": ("audio", lambda name=name: sounds.encoded(name)) for end, name in _SOUNDS.items()},
    **{f"a.{end}": ("video", lambda name=name: films.encoded(name)) for end, name in _FILMS.items()},
    "telephone.mp3": ("audio", lambda: by_ffmpeg(tones(1, 8000), 8000, "mp3", "libmp3lame", id3v2_version="0")),
    "camera.mp4": ("video", lambda: film(2, muxer={"brand": "XAVC"})),
    "phone.3gp": ("video", lambda: film(2, "3gp")),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_becomes_a_modality_of_its_kind_that_loads(name):
    kind, make = FILES[name]
    Path("folder").mkdir()
    Path("folder", name.upper()).write_bytes(make())
    fs.write(fs.read_folder("folder"), "data")
    modality = json.loads(Path("data/manifest.json").read_text())["modalities"][kind]
    assert (modality["codec"], modality["ext"]) == (kind, name.partition(".")[2])
    decode = {kind: fs.Audio() if kind == "audio" else fs.Video()}
    for source in ("SELECT * FROM 'data'", fs.read_folder("folder")):
        assert fs.Dataset(source, decode)[0][kind].any()
