"""Video in batches and in other processes, and video that cannot be loaded."""

import random
import socket
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import ferrosql as fs
from support import sounds
from support.films import ENCODINGS, encoded, enlarged
from support.processes import run
from support.recordings import damaged_copies, film, load, numbers, store, table


def test_a_batch_is_one_tensor_if_sizes_agree():
    small, large = film(3), film(3, size=(128, 96))

    def batch_of(decoder, *files):
        return next(iter(fs.Loader(table(*files), len(files), decode={"blob": decoder})))["blob"]

    resized = batch_of(fs.Video(4, 32), small, large)
    assert (resized.shape, resized.dtype) == ((2, 4, 3, 32, 32), torch.uint8)
    assert batch_of(fs.Video(), small, small).shape == (2, 8, 3, 64, 96)
    assert [clip.shape for clip in batch_of(fs.Video(2), small, large)] == [(2, 3, 64, 96), (2, 3, 96, 128)]
    assert torch.equal(fs.Dataset(table(small, large), {"blob": fs.Video(4, 32)})[1]["blob"], resized[1])


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_of_a_long_file_only_the_parts_around_its_frames_are_read(format):
    data = film(1500, format, noise=40, g="10", qp="5", preset="ultrafast")
    dataset, before = fs.Dataset(store({"long": data}), {"blob": fs.Video(3)}, output="numpy"), fs.io_stats()
    assert numbers(dataset[0]["blob"]) == [0, 749, 1499]
    assert fs.io_stats().blob_bytes - before.blob_bytes < len(data) / 3


def test_sound_and_frames_share_a_random_window():
    ramp = np.linspace(0, 1, 4 * 8000, dtype=np.float32)[None]
    data = film(101, "matroska", sound=("flac", ramp, 8000))
    decode = {"frames": fs.Video(2, seconds=1, window="random"), "sound": fs.Audio(like="frames")}
    (batch,) = fs.Loader(pa.table({name: [data] * 8 for name in decode}), 8, decode=decode, output="numpy")
    starts = [numbers(clip)[0] / 25 for clip in batch["frames"]]
    assert np.ptp(starts) > 1
    np.testing.assert_allclose(4 * batch["sound"][:, 0], starts, atol=0.08)


@pytest.mark.parametrize("name", ["mp4", "fragmented", "mkv", "vp9", "live webm", "avi"])
def test_a_truncated_file_is_an_error_with_its_name(name):
    query = store({"fine": encoded(name), "culprit": encoded(name)[: len(encoded(name)) * 4 // 5]})
    with pytest.raises(fs.DecodeError, match=r"culprit.*truncated"):
        list(fs.Loader(query, 2, decode={"blob": fs.Video()}))


def test_a_frame_that_the_decoder_had_to_guess_at_is_an_error():
    data = film(1, size=(320, 240), noise=40)
    middle = len(data) // 2
    with pytest.raises(fs.DecodeError, match="damaged"):
        load(data[:middle] + bytes(400) + data[middle + 400 :], fs.Video())


def test_bad_rows_are_skipped():
    query = store({"html": b"<html>Not found</html>", "a": film(2), "sound": sounds.encoded("m4a"), "b": film(3)})
    loader = fs.Loader(query, 4, decode={"blob": fs.Video(2, (64, 96))}, on_error="skip", output="numpy")
    (batch,) = loader
    assert (batch["basename"], [numbers(clip) for clip in batch["blob"]]) == (["a", "b"], [[0, 1], [0, 2]])
    html, sound = (error.message for error in loader.errors)
    assert "it is not an MP4" in html and "no video stream" in sound


def test_a_declared_size_over_the_limit_is_refused():
    data = film(2).replace(struct.pack(">HHI", 96, 64, 72 << 16), struct.pack(">HHI", 60000, 60000, 72 << 16))
    with pytest.raises(fs.DecodeError, match="60000 x 60000 is over the limit"):
        load(data, fs.Video())
    with pytest.raises(fs.DecodeError, match="65536 x 320 x 240 is over the limit"):
        load(film(1, size=(320, 240)), fs.Video(65536))


def test_an_index_that_repeats_the_same_bytes_is_refused():
    data, count = film(1, "mov", "mjpeg", pixels="yuvj420p", noise=40, muxer={"use_editlist": "0"}), 1000
    data = bytearray(data[: data.rindex(b"stco") + 16])
    for name, offset in ((b"stts", 12), (b"stsz", 12), (b"stco", 8)):
        struct.pack_into(">I", data, data.rindex(name) + offset, count)
    data += data[-4:] * (count - 1)
    for start in (data.rindex(name) - 4 for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stco")):
        struct.pack_into(">I", data, start, len(data) - start)
    with pytest.raises(fs.DecodeError, match="lists far more than the file holds"):
        load(bytes(data), fs.Video())


def test_a_blob_cannot_make_ffmpeg_open_anything_else():
    Path("other.mp4").write_bytes(film(2))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp4"
        lists = [
            "ffconcat version 1.0\nfile other.mp4\n",
            *(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{to}\n#EXT-X-ENDLIST\n" for to in ("other.mp4", url)),
        ]
        for data in (start + text.encode() for text in lists for start in (b"", b"\0\0\0\x08free")):
            with pytest.raises(fs.DecodeError):
                load(data, fs.Video())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_random_damage_gives_frames_or_a_decode_error():
    rng = random.Random(0)
    files = [copy for name in ENCODINGS for copy in damaged_copies(encoded(name), rng, 12)]
    files += map(enlarged, files[::7])
    loader = fs.Loader(table(*files), 8, decode={"blob": fs.Video(4, 8)}, on_error="skip", output="numpy")
    loaded = sum(len(batch["blob"]) for batch in loader)
    assert 0 < loaded == len(files) - len(loader.errors) < len(files)


def test_without_ffmpeg_the_error_says_what_to_install_and_most_audio_still_loads():
    store({"stereo": sounds.encoded("m4a"), "surround": sounds.encoded("m4a", 6, seconds=1)})
    script = """
        sys.modules["av"] = None
        loader = fs.Loader("SELECT blob FROM 'data'", decode={"blob": fs.Audio()}, output="numpy", on_error="skip")
        print(len(list(loader)), loader.errors[0].message)
        try:
            fs.Loader("SELECT blob FROM 'data'", decode={"blob": fs.Video()}, output="numpy")
        except fs.UnsupportedError as error:
            print(error)
    """
    audio, video = run(script).splitlines()
    assert audio.startswith("1 ") and "surround" in audio and audio.endswith("pip install 'ferrosql[video]'")
    assert video == "video needs FFmpeg: pip install 'ferrosql[video]'"


def test_forking_and_exiting_in_the_middle_of_an_epoch():
    store({f"{number}": film(30, sound=("aac", np.zeros((1, 8000), np.float32), 8000)) for number in range(3)})
    script = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def batches():
            decode = {"blob": fs.Video(size=8), "sound": fs.Audio(16000)}
            query = "SELECT blob, blob AS sound FROM 'data', generate_series(1, 1000)"
            return iter(fs.Loader(query, 64, decode=decode, output="numpy"))
        running = batches()
        if os.fork() == 0:
            print(next(batches())["blob"].shape)
            sys.exit()
        print(os.wait()[1], next(running)["sound"].shape, "av" in sys.modules)
    """
    assert run(script).splitlines() == ["(64, 8, 3, 8, 8)", "0 (64, 16000) False"]


def test_options():
    assert repr(fs.Video(4, 32, flip=True, seconds=2)) == "Video(frames=4, size=(32, 32), seconds=2.0, flip=True)"
    for options in ({"frames": 0}, {"crop": "center"}, {"return_box": True}, {"frames": 9000, "size": 1000}):
        with pytest.raises(fs.ArgumentError):
            fs.Video(**options)
