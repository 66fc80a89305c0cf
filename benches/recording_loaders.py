"""Audio to padded mono batches at 16 kHz, and video to 8 frames at 224, by ferrosql and by its peers."""

import io
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from . import CACHE, CORES, cache, isolate, loaders, recordings, stores
from .results import Comparison, Result

RATE, FRAMES, SIDE = 16000, 8, 224
# torchcodec needs FFmpeg's shared libraries: the system's, or these, which `benches/run` installs.
_FFMPEG = CACHE.parent / "ffmpeg/lib"
_AUDIO_BATCH, _VIDEO_BATCH = 32, 4
_AUDIO_SECONDS_PER_CORE = 1000
_VIDEO_BATCHES_PER_CORE = 3


class Job(NamedTuple):
    kind: str
    folder: Path
    rows: int
    batch_size: int

    def blobs(self) -> list[bytes]:
        files = [path.read_bytes() for path in sorted(self.folder.iterdir())]
        return [files[row % len(files)] for row in range(self.rows)]

    def stored(self, name: str, write: Callable[[Path], object]) -> Path:
        return cache.build(cache.location(name, self.folder, self.rows), lambda out: write(out / "rows")) / "rows"


def _ferrosql(job: Job) -> loaders.Epoch:
    import ferrosql as fs

    rows = {"blob": job.blobs(), "label": range(job.rows)}
    store = job.stored("recordings", lambda out: fs.write(pa.table(rows), out))
    decode = {"blob": fs.Audio(RATE) if job.kind == "audio" else fs.Video(FRAMES, SIDE)}
    loader = fs.Loader(f"SELECT blob, label FROM {stores.quoted(store)}", job.batch_size, decode=decode, shuffle=True)
    return lambda: ((batch["blob"], batch["label"]) for batch in loader)


def _in_workers(job: Job, rows: Any, decode: Callable[[Any], Any]) -> loaders.Epoch:
    import torch

    def collate(rows: Iterable[Any]) -> loaders.Batch:
        tensors, labels = zip(*((decode(row["blob"]), row["label"]) for row in rows), strict=True)
        stacked = torch.nn.utils.rnn.pad_sequence(list(tensors), True) if job.kind == "audio" else torch.stack(tensors)
        return stacked, torch.tensor(labels)

    options = {"num_workers": CORES, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(rows, job.batch_size, shuffle=True, collate_fn=collate, **options)
    return lambda: loader


def _in_memory(job: Job) -> list[dict[str, Any]]:
    return [{"blob": blob, "label": row} for row, blob in enumerate(job.blobs())]


def _huggingface(job: Job) -> loaders.Epoch:
    import datasets

    table = pa.table({"blob": [{"bytes": blob, "path": None} for blob in job.blobs()], "label": range(job.rows)})
    store = job.stored("recordings-hf", lambda out: datasets.Dataset(table, fingerprint="bench").save_to_disk(out))
    rows = datasets.load_from_disk(store).cast_column("blob", datasets.Audio(RATE, num_channels=1))
    return _in_workers(job, rows, lambda audio: audio.get_all_samples().data[0])


def _soundfile(job: Job) -> loaders.Epoch:
    import soundfile
    import soxr
    import torch

    def decode(blob: bytes) -> Any:
        samples, rate = soundfile.read(io.BytesIO(blob), dtype="float32", always_2d=True)
        mono = samples[:, 0] if samples.shape[1] == 1 else (samples[:, 0] + samples[:, 1]) / 2
        return torch.from_numpy(mono if rate == RATE else soxr.resample(mono, rate, RATE))

    return _in_workers(job, _in_memory(job), decode)


def _torchcodec(job: Job) -> loaders.Epoch:
    from torchcodec.decoders import VideoDecoder
    from torchvision.transforms.v2.functional import resize

    def decode(blob: bytes) -> Any:
        video = VideoDecoder(blob, seek_mode="approximate", num_ffmpeg_threads=1)
        frames = video.get_frames_at(np.linspace(0, len(video) - 1, FRAMES, dtype=int).tolist())
        return resize(frames.data, [SIDE, SIDE])  # It is faster than the decoder's own transform.

    return _in_workers(job, _in_memory(job), decode)


CONTENDERS = {"ferrosql": _ferrosql, "huggingface": _huggingface, "soundfile": _soundfile, "torchcodec": _torchcodec}


def measure(name: str, job: Job, seconds: float, repeats: int) -> Result:
    if name in ("huggingface", "torchcodec") and _FFMPEG.exists() and os.environ.get("LD_LIBRARY_PATH") != str(_FFMPEG):
        os.environ["LD_LIBRARY_PATH"] = str(_FFMPEG)
        return isolate.call(measure, name, job, seconds, repeats)

    def check(batch: Any, labels: Any) -> None:
        rows = len(labels)
        is_right = batch.ndim == 2 if job.kind == "audio" else batch.shape[1:] == (FRAMES, 3, SIDE, SIDE)
        if len(batch) != rows or not is_right or not batch.any():
            raise ValueError(f"a batch of {rows} rows is blank, or has the shape {tuple(batch.shape)}")

    return loaders.time_epochs(CONTENDERS[name](job), job.rows, check, seconds, repeats)


def workloads(kind: str, photos: Sequence[Path], scale: float) -> Iterator[tuple[Comparison, Job, list[str]]]:
    """Each with its contenders."""
    for title, sound in recordings.SOUNDS.items() if kind == "audio" else ():
        batches = CORES * math.ceil(scale * _AUDIO_SECONDS_PER_CORE / sound.seconds / _AUDIO_BATCH)
        job = Job(kind, recordings.sounds(sound), batches * _AUDIO_BATCH, _AUDIO_BATCH)
        names = ["ferrosql", "huggingface"] + ["soundfile"] * (sound.codec != "aac")
        yield Comparison(f"Audio to 16 kHz: {title}", "samples/s", 2.0, against="huggingface"), job, names
    for title, film in recordings.FILMS.items() if kind == "video" else ():
        batches = CORES * math.ceil(scale * _VIDEO_BATCHES_PER_CORE)
        job = Job(kind, recordings.films(film, photos), batches * _VIDEO_BATCH, _VIDEO_BATCH)
        yield Comparison(f"8 video frames at 224: {title}", "samples/s", 1.0), job, ["ferrosql", "torchcodec"]
