"""Audio in batches, rows and layers, and audio that cannot be loaded."""

import pickle
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support.recordings import by_ffmpeg, by_soundfile, damaged_copies, film, load, store, table, tones
from support.sounds import ENCODINGS, encoded


def wav(seconds, rate=8000, channels=1):
    return by_soundfile(tones(seconds, rate, channels), rate, "WAV", "FLOAT")


def batch_of(decoder, *files):
    (batch,) = fs.Loader(table(*files), len(files), decode={"blob": decoder})
    return batch


def test_a_batch_is_padded_to_its_longest_row_or_to_seconds():
    files = wav(0.5), wav(1, 44100, 2), wav(0.25, 48000, 6), wav(0)
    batch = batch_of(fs.Audio(16000), *files)
    assert list(batch) == ["blob", "blob_length"]
    assert (batch["blob"].shape, batch["blob"].dtype) == ((4, 16000), torch.float32)
    assert batch["blob_length"].tolist() == [8000, 16000, 4000, 0]
    for row, length, data in zip(batch["blob"], batch["blob_length"], files, strict=True):
        np.testing.assert_array_equal(row[:length], load(data, fs.Audio(16000)))
        assert not row[length:].any()
    for seconds, lengths in [(0.4, [6400, 6400, 4000, 0]), (2, [8000, 16000, 4000, 0])]:
        batch = batch_of(fs.Audio(16000, seconds), *files)
        assert (batch["blob"].shape, batch["blob_length"].tolist()) == ((4, 16000 * seconds), lengths)


def test_channels_are_stacked_if_their_numbers_agree():
    batch = batch_of(fs.Audio(mono=False), wav(0.5, channels=2), wav(1, channels=2))
    np.testing.assert_array_equal(batch["blob"][0], np.pad(tones(0.5, 8000, 2), [(0, 0), (0, 4000)]))
    mixed = batch_of(fs.Audio(mono=False), wav(0.5), wav(1, channels=6))
    assert [row.shape for row in mixed["blob"]] == [(1, 8000), (6, 8000)]


def test_own_rates_are_reported_and_never_mixed():
    assert batch_of(fs.Audio(), wav(1), wav(2))["blob_sample_rate"].tolist() == [8000, 8000]
    with pytest.raises(fs.ArgumentError, match=r"'blob' has audio at 8000 Hz and at 16000 Hz.*sample_rate"):
        batch_of(fs.Audio(), wav(1), wav(1, 16000))
    rows = fs.Dataset(table(wav(1), wav(1, 16000)), {"blob": fs.Audio(seconds=1.5)}).__getitems__([0, 1])
    found = [(len(row["blob"]), row["blob_length"], row["blob_sample_rate"]) for row in rows]
    assert found == [(12000, 8000, 8000), (24000, 16000, 16000)]


def test_a_random_window_follows_the_seed_and_the_epoch_and_can_be_shared():
    ramp = by_soundfile(np.arange(1010, dtype=np.float32), 1000, "WAV", "FLOAT")
    rows = pa.table({name: [ramp] * 200 for name in ("clean", "noisy", "other")})
    window = fs.Audio(seconds=1, window="random")
    decode = {"noisy": window, "clean": fs.Audio(like="noisy"), "other": window}
    loader = fs.Loader(rows, 200, decode=decode, output="numpy")
    (first,), (second,), (again,) = loader, loader, fs.Loader(rows, 200, decode=decode, output="numpy", threads=1)
    starts = first["noisy"][:, :1]
    assert set(starts.flat) == set(range(11))
    np.testing.assert_array_equal(first["noisy"], starts + np.arange(1000))
    np.testing.assert_array_equal(first["noisy"], first["clean"])
    np.testing.assert_array_equal(first["noisy"], again["noisy"])
    assert (first["noisy"] != first["other"]).any() and (first["noisy"] != second["noisy"]).any()
    dataset = pickle.loads(pickle.dumps(fs.Dataset(rows, decode)))
    assert len({dataset[0]["noisy"][0].item() for _ in range(20)}) > 1


@pytest.mark.parametrize(("format", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("ipod", "alac")])
def test_of_a_long_file_little_more_than_the_window_is_read(format, codec):
    noise = np.random.default_rng(0).uniform(-1, 1, (1, 200 * 8000)).astype(np.float32)
    data = by_ffmpeg(noise, 8000, format, codec)
    query = store({"whole": data, "culprit": data[: len(data) // 3 + 99999]})
    dataset, before = fs.Dataset(query, {"blob": fs.Audio(seconds=1, window="center")}), fs.io_stats()
    np.testing.assert_allclose(dataset[0]["blob"], noise[0, 796000:804000], atol=1e-4)
    assert fs.io_stats().blob_bytes - before.blob_bytes < len(data) / 10
    with pytest.raises(fs.DecodeError, match=r"culprit.*truncated"):
        dataset[1]


def test_a_layer_is_computed_from_audio():
    store({"short": wav(0.5), "long": wav(1, 16000)})
    options = {"decode": {"blob": fs.Audio(4000)}, "output": "numpy"}
    fs.add_layer("data", "lengths", lambda batch: {"samples": batch["blob_length"]}, **options)
    assert fs.sql("SELECT samples FROM 'data'").to_arrow()["samples"].to_pylist() == [2000, 4000]


BAD = {
    "empty": (b"", "it is not WAV"),
    "html": (b"<html>Not found</html>", "it is not WAV"),
    "utf-16": ("\ufeffsome text".encode("utf-16-le") * 200, "it is not WAV"),
    "no rate": (wav(1)[:24] + struct.pack("<I", 1) + wav(1)[28:], "at 1 Hz"),
}


@pytest.mark.parametrize("kind", BAD)
def test_the_error_names_the_sample_and_the_cause(kind):
    query = store({"fine": wav(1), "calls/culprit": BAD[kind][0]})
    with pytest.raises(fs.DecodeError, match=f"calls/culprit.*{BAD[kind][1]}"):
        list(fs.Loader(query, 2, decode={"blob": fs.Audio(8000)}))


# The others state no length, so a cut can pass for their end.
@pytest.mark.parametrize("name", [name for name in ENCODINGS if name not in ("piped wav", "piped flac", "bare mp3")])
def test_a_truncated_file_is_an_error(name):
    data = encoded(name)
    query = store({"culprit": data[: len(data) * 2 // 3 | 1]})
    with pytest.raises(fs.DecodeError, match=r"culprit.*truncated"):
        list(fs.Loader(query, decode={"blob": fs.Audio()}))


@pytest.mark.parametrize("name", ["flac", "vorbis", "opus"])
def test_a_hole_that_a_checksum_reveals_is_an_error(name):
    data = bytearray(encoded(name))
    data[len(data) * 2 // 3] ^= 0xFF
    with pytest.raises(fs.DecodeError):
        load(bytes(data), fs.Audio())


def test_a_video_without_sound_and_a_stream_that_is_not_there():
    with pytest.raises(fs.DecodeError, match="no audio stream"):
        load(film(2), fs.Audio())
    with pytest.raises(fs.DecodeError, match="no audio stream 1"):
        load(wav(1), fs.Audio(stream=1))


def test_a_declared_length_over_the_limit_is_refused_but_its_start_can_be_had():
    data = bytearray(by_ffmpeg(tones(1, 8000), 8000, "flac", "flac"))
    data[22:26] = struct.pack(">I", 4_000_000_000)
    with pytest.raises(fs.DecodeError, match=r"4000000000 samples are over the limit.*seconds="):
        load(bytes(data), fs.Audio())
    assert load(bytes(data), fs.Audio(seconds=0.5)).shape == (4000,)


def test_bad_rows_are_skipped_with_their_lengths():
    query = store({"a": wav(0.5), "bad": b"junk", "null": None, "b": wav(1), "c": b"", "d": b""})
    loader = fs.Loader(query, 4, decode={"blob": fs.Audio()}, on_error="skip")
    (batch,) = loader
    assert (batch["basename"], batch["blob_length"].tolist()) == (["a", "b"], [4000, 8000])
    assert [error.row for error in loader.errors] == [1, 2, 4, 5]
    with pytest.raises(fs.ArgumentError, match="NULL"):
        list(fs.Loader(f"{query} WHERE basename = 'null'", decode={"blob": fs.Audio()}))


@pytest.mark.parametrize("decoder", [fs.Audio(), fs.Audio(8000, 0.1, window="random", mono=False)], ids=repr)
def test_random_damage_gives_samples_or_a_decode_error(decoder):
    rng = random.Random(0)
    files = [copy for name in ENCODINGS for copy in damaged_copies(encoded(name, seconds=1.5), rng, 12)]
    loader = fs.Loader(table(*files), decode={"blob": decoder}, on_error="skip", output="numpy")
    loaded = sum(1 for _ in loader)
    assert 0 < loaded == len(files) - len(loader.errors) < len(files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_rate": 16}, "sample_rate must be at least"),
        ({"seconds": 0}, "seconds must be a number above 0"),
        ({"seconds": "5"}, "seconds must be a number above 0"),
        ({"seconds": 1e9}, "over the limit"),
        ({"window": "random"}, "needs seconds"),
        ({"window": "end", "seconds": 1}, "window must be one of"),
        ({"like": "nothing"}, "must name an Audio or a Video"),
        ({}, "two columns named 'blob_length'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fs.ArgumentError, match=message):
        fs.Loader(pa.table({"blob": [b""], "blob_length": [1]}), decode={"blob": fs.Audio(**options)})
