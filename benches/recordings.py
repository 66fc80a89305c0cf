"""Generated audio and video files, shaped like those of well-known datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from . import cache, images


class Sound(NamedTuple):
    extension: str
    codec: str
    rate: int
    channels: int
    seconds: float
    bit_rate: int = 0


class Film(NamedTuple):
    width: int
    height: int
    seconds: int
    # Frames from one key frame to the next. 250 is x264's default.
    key_interval: int


SOUNDS = {
    "FLAC, 16 kHz mono, 12 s": Sound("flac", "flac", 16000, 1, 12),
    "MP3, 48 kHz mono, 5 s": Sound("mp3", "libmp3lame", 48000, 1, 5, 64000),
    "WAV, 44.1 kHz stereo, 5 s": Sound("wav", "pcm_s16le", 44100, 2, 5),
    "WAV, 8 kHz mono, 1 s": Sound("wav", "pcm_s16le", 8000, 1, 1),
    "AAC, 44.1 kHz stereo, 10 s": Sound("m4a", "aac", 44100, 2, 10, 128000),
    "Opus, 48 kHz mono, 10 s": Sound("opus", "libopus", 48000, 1, 10, 32000),
}
FILMS = {
    "H.264, 360p, 10 s": Film(640, 360, 10, 250),
    "H.264, 720p, 10 s, a key frame every second": Film(1280, 720, 10, 30),
}
FPS = 30
_DISTINCT_SOUNDS = 8


def _voice(sound: Sound, rng: np.random.Generator) -> np.ndarray:
    """Harmonics of a wandering pitch, in syllables, over a little noise."""
    time = np.arange(round(sound.seconds * rng.uniform(0.8, 1.2) * sound.rate)) / sound.rate
    phase = 2 * np.pi * np.cumsum(rng.uniform(100, 220) * (1 + 0.1 * np.sin(5 * time))) / sound.rate
    voiced = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 16)) * np.sin(11 * time) ** 2
    return (0.15 * voiced + rng.normal(0, 0.003, (sound.channels, len(time)))).astype(np.float32)


def sounds(sound: Sound) -> Path:
    def fill(out: Path) -> None:
        import av

        rng, layout = np.random.default_rng(0), "mono" if sound.channels == 1 else "stereo"
        for number in range(_DISTINCT_SOUNDS):
            with av.open(out / f"{number}.{sound.extension}", "w") as container:
                stream = container.add_stream(sound.codec, sound.rate, layout=layout, bit_rate=sound.bit_rate)
                frame = av.AudioFrame.from_ndarray(_voice(sound, rng), "fltp", layout)
                frame.rate, frame.pts = sound.rate, 0
                container.mux(stream.encode(frame) + stream.encode())

    return cache.build(cache.location("sounds", sound), fill)


def films(film: Film, photos: Sequence[Path]) -> Path:
    """A camera that pans and zooms over a photo."""

    def fill(out: Path) -> None:
        import av

        photo, count = Image.open(photos[0]).convert("RGB"), film.seconds * FPS
        with av.open(out / "0.mp4", "w") as container:
            options = {"g": str(film.key_interval), "preset": "faster"}
            stream = container.add_stream("libx264", FPS, options, width=film.width, height=film.height)
            for along in np.linspace(0, 1, count):
                box = np.array([0.3 * along, 0.2 * along, 0.5 + 0.5 * along, 0.5 + 0.4 * along]) * (photo.size * 2)
                view = photo.resize((film.width, film.height), Image.Resampling.BILINEAR, tuple(box))
                container.mux(stream.encode(av.VideoFrame.from_image(view)))
            container.mux(stream.encode())

    return cache.build(cache.location("films", film, images.fingerprint(photos[:1])), fill)
