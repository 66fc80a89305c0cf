"""Audio and video made by FFmpeg's and libsndfile's encoders, and decoded by them for reference."""

import contextlib
import functools
import io
import os
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import soundfile

import ferrosql as fs

_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


class Pipe(io.RawIOBase):
    """A writer cannot go back to fill in sizes here."""

    def __init__(self):
        self.getvalue = (written := io.BytesIO()).getvalue
        self.write = written.write

    def writable(self):
        return True


def tones(seconds, rate, channels=1):
    """A rising tone in each channel, so that neither a shift nor a swap goes unnoticed. The fourth is a bass."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = [(40, 1) if channel == 3 else (200 + 130 * channel, 23) for channel in range(channels)]
    return np.array([0.4 * np.sin(2 * np.pi * (start + rise * time) * time) for start, rise in pitches], np.float32)


def by_soundfile(samples, rate, format="WAV", subtype=None):
    out = io.BytesIO()
    soundfile.write(out, samples.T, rate, subtype, format=format)
    return out.getvalue()


def _add_sound(container, codec, samples, rate):
    stream = container.add_stream(codec, rate, layout=_LAYOUTS[len(samples)])
    frame = av.AudioFrame.from_ndarray(samples, "fltp", _LAYOUTS[len(samples)])
    frame.rate, frame.pts = rate, 0
    return stream, frame


def by_ffmpeg(samples, rate, format, codec, is_piped=False, **options):
    out = Pipe() if is_piped else io.BytesIO()
    with av.open(out, "w", format, options) as container:
        stream, frame = _add_sound(container, codec, samples, rate)
        container.mux(stream.encode(frame) + stream.encode())
    return out.getvalue()


def reference_sound(data):
    """Channels by samples, and the rate."""
    with av.open(io.BytesIO(data)) as container:
        stream, to_floats = container.streams.best("audio"), av.AudioResampler("fltp")
        frames = [floats for frame in container.decode(stream) for floats in to_floats.resample(frame)]
    return np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0].rate


def error_db(ours, theirs):
    assert ours.shape == theirs.shape
    return 10 * np.log10(np.mean((ours.astype(float) - theirs) ** 2) / np.mean(theirs.astype(float) ** 2) + 1e-30)


@functools.cache
def _scene(width, height, noise):
    y, x = np.mgrid[:height, :width]
    waves = np.stack([np.sin(x / 9), np.sin(y / 7), np.sin((x + y) / 13)], axis=-1)
    return (128 + 80 * waves + np.random.default_rng(0).uniform(-noise, noise, waves.shape)).astype(np.uint8)


def picture(number, width=96, height=64, noise=0):
    """A moving scene under a band that spells its number."""
    pixels = np.roll(_scene(width, height, noise), 2 * number, axis=1)
    pixels[: height // 4] = 255 * (number >> (np.arange(width) * 12 // width) & 1)[:, None]
    return pixels


def numbers(clip):
    """Reads the bands of frames by channels by height by width."""
    height, width = clip.shape[2:]
    bits = clip[:, 1, height // 8, (np.arange(12) * 2 + 1) * width // 24] > 128
    return (bits @ 2 ** np.arange(12)).tolist()


@contextlib.contextmanager
def _keeping_priority():
    """As root, SVT-AV1 makes its caller a real-time thread, which would starve the later tests and their children."""
    try:
        yield
    finally:
        if hasattr(os, "sched_setscheduler"):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@_keeping_priority()
def film(
    count=50, format="mp4", codec="libx264", *, size=(96, 64), times=None, pixels="yuv420p", colors=None, turn=None,
    sound=None, noise=0, is_piped=False, muxer=None, **options,
):  # fmt: skip
    """25 frames a second, or shown at `times` in 25ths. `colors` is a colour space and a range, as FFmpeg's numbers."""
    out, quiet = Pipe() if is_piped else io.BytesIO(), {"x265-params": "log-level=none"}
    with av.open(out, "w", format, muxer or {}) as container:
        stream = container.add_stream(codec, 25, options=(quiet if codec == "libx265" else {}) | options)
        (stream.width, stream.height), stream.pix_fmt, stream.thread_count = size, pixels, 1
        if colors:
            stream.codec_context.colorspace, stream.codec_context.color_range = colors
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        if sound:
            audio, samples = _add_sound(container, *sound)
            container.mux(audio.encode(samples) + audio.encode())
        for number, time in enumerate(times or range(count)):
            frame = av.VideoFrame.from_ndarray(picture(number, *size, noise), "rgb24")
            if colors:
                frame = frame.reformat(format=pixels, dst_colorspace=colors[0], dst_color_range=colors[1])
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return out.getvalue()


def remux(files, format="mp4", change=lambda packets: packets):
    """The first stream of each file in one, without encoding them again. None is marked as the default."""
    out = io.BytesIO()
    with av.open(out, "w", format) as container:
        sources = [av.open(io.BytesIO(data)) for data in files]
        streams = [container.add_stream_from_template(source.streams[0]) for source in sources]
        for stream in streams:
            stream.disposition = 0
        for source, stream in zip(sources, streams, strict=True):
            for packet in change([packet for packet in source.demux(source.streams[0]) if packet.size]):
                packet.stream = stream
                container.mux(packet)
            source.close()
    return out.getvalue()


def reference_frames(data, stream=None):
    """Every frame, decoded in order."""
    with av.open(io.BytesIO(data)) as container:
        stream = container.streams.best("video") if stream is None else container.streams.video[stream]
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(stream)]).transpose(0, 3, 1, 2)


def spaced(count, frames=8):
    return [step * (count - 1) // (frames - 1) for step in range(frames)]


def table(*files):
    return pa.table({"blob": pa.array(files, pa.large_binary())})


def load(data, decoder, seed=0):
    """One file's tensor."""
    (batch,) = fs.Loader(table(data), decode={"blob": decoder}, output="numpy", seed=seed)
    return batch["blob"][0]


def store(files, path="data"):
    """Writes {name: bytes}, and returns a query for them."""
    fs.write(table(*files.values()).append_column("basename", pa.array(list(files))), path)
    return f"SELECT basename, blob FROM '{path}'"


def damaged_copies(data, rng, count):
    for number in range(count):
        copy, reach = bytearray(data), min(len(data), [64, 800, len(data)][number % 3])
        for _ in range(3):
            at = rng.randrange(reach)
            copy[at if number % 2 else -1 - at] = rng.choice([0, 255, rng.randrange(256)])
        yield bytes(copy)
