"""`fs.Audio` gives the samples that the reference decoders do."""

import io
import struct

import numpy as np
import pytest
import scipy.signal
import soundfile

import ferrosql as fs
from support.recordings import by_ffmpeg, by_soundfile, error_db, film, load, reference_sound, remux, tones
from support.sounds import DELAYED, ENCODINGS, PADDED, SECONDS, encoded


def assert_like_reference(data, limit=-60):
    """FFmpeg keeps an MP4's padding at the end, which is under a packet, or from 9.1 cuts it to the millisecond."""
    ours, (theirs, rate) = load(data, fs.Audio(mono=False)), reference_sound(data)
    assert ours.dtype == np.float32
    assert theirs.shape[1] - ours.shape[1] in (range(-rate // 1000, 1536) if data[4:8] == b"ftyp" else [0])
    assert error_db(ours[:, : theirs.shape[1]], theirs[:, : ours.shape[1]]) < limit
    return ours


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("name", ENCODINGS)
def test_samples_match_the_reference_and_the_original(name, channels):
    # AAC fills some bands with noise, which each decoder draws in its own way.
    ours = assert_like_reference(encoded(name, channels), -35 if "aac" in (ENCODINGS[name] or ()) else -60)
    if name not in DELAYED:
        original = tones(SECONDS, 48000, channels)
        assert error_db(ours[:, : original.shape[1]] if name in PADDED else ours, original) < -15


@pytest.mark.parametrize("name", ["wav", "flac", "opus", "vorbis", "m4a", "adts", "alac", "webm opus", "mkv ac3"])
def test_six_channels_come_in_wavs_order_and_mix_down_to_their_mean(name):
    data = encoded(name, 6, seconds=1)
    ours = assert_like_reference(data)
    np.testing.assert_allclose(load(data, fs.Audio()), ours.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
def test_every_type_of_wav_sample(subtype):
    for format in ["WAV"] if subtype.endswith("LAW") else ["WAV", "WAVEX"]:
        data = by_soundfile(tones(0.2, 8000, 3), 8000, format, subtype)
        np.testing.assert_allclose(load(data, fs.Audio(mono=False)), soundfile.read(io.BytesIO(data))[0].T, atol=1e-7)


@pytest.mark.parametrize("sizes", [(0, 0), (36, 0), (0x7FFFF024, 0x7FFFF000), (16000, 16000), (99999, 16000)])
def test_a_wav_whose_writer_left_its_sizes_wrong(sizes):
    data = by_soundfile(tones(1, 8000), 8000)
    wrong = data[:4] + struct.pack("<I", sizes[0]) + data[8:40] + struct.pack("<I", sizes[1]) + data[44:]
    np.testing.assert_array_equal(load(wrong, fs.Audio()), load(data, fs.Audio()))


@pytest.mark.parametrize("name", ["wav", "flac", "mp3", "opus", "vorbis", "m4a", "webm opus"])
@pytest.mark.parametrize("seconds", [0.05, 0.5])
def test_a_very_short_file_keeps_its_length(name, seconds):
    assert load(encoded(name, seconds=seconds), fs.Audio()).shape == (48000 * seconds,)


@pytest.mark.parametrize(("format", "codec"), [("mp4", "aac"), ("mov", "aac"), ("matroska", "libopus")])
def test_the_sound_of_a_video(format, codec):
    original = tones(SECONDS, 48000, 2)
    data = film(20, format, sound=(codec, original, 48000))
    whole = load(data, fs.Audio(mono=False))
    assert error_db(whole, original) < -15
    middle = load(data, fs.Audio(seconds=0.21, window="center", mono=False))
    assert min(error_db(middle, whole[:, at : at + 10080]) for at in range(71950, 72050)) < -30


def test_the_delay_in_apples_tag_is_trimmed():
    def box(name, *content):
        return struct.pack(">I", 8 + sum(map(len, content))) + name + b"".join(content)

    data = by_ffmpeg(tones(1, 44100), 44100, "ipod", "aac", use_editlist="0")
    text = b" 00000000 00000400 000003BC 000000000000AC44"
    names = box(b"mean", bytes(4), b"com.apple.iTunes"), box(b"name", bytes(4), b"iTunSMPB")
    tag = box(b"----", *names, box(b"data", struct.pack(">II", 1, 0), text))
    tags = box(b"udta", box(b"meta", bytes(4), box(b"hdlr", bytes(8), b"mdirappl", bytes(9)), box(b"ilst", tag)))
    movie = data.rindex(b"moov")
    tagged = data[: movie - 4] + box(b"moov", data[movie + 4 : data.rindex(b"udta") - 4], tags)
    assert error_db(load(tagged, fs.Audio()), tones(1, 44100)[0]) < -15


def test_aac_that_declares_a_doubled_rate():
    data = by_ffmpeg(tones(1, 22050, 2), 22050, "ipod", "aac")
    plain, doubled = bytes.fromhex("139056e500"), bytes.fromhex("139056e5a0")
    assert plain in data
    ours, (theirs, rate) = load(data.replace(plain, doubled), fs.Audio()), reference_sound(data.replace(plain, doubled))
    assert (rate, len(ours)) == (44100, 44100)
    assert min(error_db(ours[:40000], theirs.mean(axis=0)[at : at + 40000]) for at in (0, 1024)) < -60


@pytest.mark.parametrize("rate", [8000, 22050, 32000])
def test_each_version_of_mp3_whole_and_from_its_middle(rate):
    data = encoded("mp3", 1, rate)
    whole = assert_like_reference(data)[0]
    start = (len(whole) - rate) // 2
    assert error_db(load(data, fs.Audio(seconds=1, window="center")), whole[start : start + rate]) < -100


def test_tags_around_an_mp3_and_files_that_were_joined():
    data, tag = encoded("mp3"), b"ID3\x03\0\0\0\0\x10\0" + b"\xff\xfb\x90\0" * 512
    whole = load(data, fs.Audio())
    np.testing.assert_array_equal(load(tag + data + b"TAG" + bytes(125), fs.Audio()), whole)
    assert len(load(data + data, fs.Audio())) >= 2 * len(whole)


@pytest.mark.parametrize("rate", [None, 16000])
@pytest.mark.parametrize("name", [*ENCODINGS, "adpcm"])
def test_a_window_is_that_part_of_the_whole(name, rate):
    data = by_soundfile(tones(SECONDS, 48000), 48000, "WAV", "IMA_ADPCM") if name == "adpcm" else encoded(name)
    whole = load(data, fs.Audio(rate))
    count = (rate or 48000) // 4
    assert error_db(load(data, fs.Audio(rate, 0.25)), whole[:count]) < -100
    # Matroska's times are in milliseconds.
    slack = (rate or 48000) // 1000 + 1 if data.startswith(b"\x1aE") else 0
    length = round(SECONDS * (rate or 48000)) if name == "mkv aac" else len(whole)
    middle, start = load(data, fs.Audio(rate, 0.25, window="center")), (length - count) // 2
    assert min(error_db(middle, whole[at : at + count]) for at in range(start - slack, start + slack + 1)) < -35


def delayed(name, format, seconds, after=0):
    """With the packets from that second on due so much later."""

    def change(packets):
        for packet in packets:
            if not after or packet.pts * packet.time_base >= after:
                packet.pts = packet.dts = packet.pts + int(seconds / packet.time_base)
        return packets

    return remux([encoded(name, 1)], format, change)


def assert_middle_is_that_of_the_whole(data, seconds, slack):
    whole, middle = load(data, fs.Audio()), load(data, fs.Audio(seconds=seconds, window="center"))
    start = (len(whole) - len(middle)) // 2
    assert len(middle) == seconds * 48000
    assert min(error_db(middle, whole[at : at + len(middle)]) for at in range(start - slack, start + slack)) < -30


@pytest.mark.parametrize(("name", "format"), [("webm opus", "webm"), ("mkv flac", "matroska"), ("m4a", "mp4")])
@pytest.mark.parametrize("start", [2, 3600])
def test_a_recording_whose_times_begin_late(name, format, start):
    data = delayed(name, format, start)
    assert len(load(data, fs.Audio())) / 48000 == pytest.approx(SECONDS, abs=0.03)
    # Matroska does not tell how short its last packet is.
    assert_middle_is_that_of_the_whole(data, 0.125, slack=2400)


@pytest.mark.parametrize(("name", "format"), [("webm opus", "webm"), ("mkv flac", "matroska"), ("m4a", "mp4")])
def test_a_pause_in_a_recording_is_silence(name, format):
    data = delayed(name, format, 1, after=1)
    whole, unbroken = load(data, fs.Audio()), load(encoded(name, 1), fs.Audio())
    assert len(whole) == pytest.approx(len(unbroken) + 48000, abs=96)
    assert error_db(whole[:48000], unbroken[:48000]) < -100 and not whole[53000:96000].any()
    assert error_db(whole[-96000:], unbroken[-96000:]) < -100
    assert_middle_is_that_of_the_whole(data, 2, slack=100)


@pytest.mark.parametrize(
    ("source", "target"), [(44100, 16000), (48000, 16000), (22050, 16000), (8000, 16000), (16000, 44100), (11127, 8000)]
)
def test_resampling_keeps_the_passband_and_neither_aliases_nor_images(source, target):
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)

    def resampled(hertz):
        return load(by_soundfile(tone(hertz, source), source, "WAV", "FLOAT"), fs.Audio(target))

    nyquist, inside = min(source, target) / 2, slice(400, -400)
    for share in (0.01, 0.5, 0.89):
        assert error_db(resampled(share * nyquist)[inside], tone(share * nyquist, target)[inside]) < -100
    for hertz in np.linspace(1.001 * nyquist, 0.99 * source / 2, 4) if source > target else []:
        assert np.abs(resampled(hertz)[inside]).max() < 1e-5


def test_any_length_is_resampled_as_scipy_does():
    rng = np.random.default_rng(0)
    for length in [1, 2, 440, 441, 442, *rng.integers(500, 30000, 8)]:
        source, target = rng.choice([8000, 16000, 22050, 44100, 48000], 2, replace=False).tolist()
        samples = tones(1.0 * length / source, source)[0] * np.hanning(length + 2)[1:-1]
        ours = load(by_soundfile(samples, source, "WAV", "FLOAT"), fs.Audio(target))
        theirs = scipy.signal.resample_poly(samples, target, source, window=("kaiser", 10))
        np.testing.assert_allclose(ours, theirs, atol=1e-3 if length > 2 else 0.05)


def test_real_files(sample_files):
    paths = [*(sample_files / "audio").iterdir(), *sorted((sample_files / "spoken-digits").glob("*.wav"))[::20]]
    for path in [*(path for path in paths if path.suffix != ".md"), sample_files / "video/nasa_13013.mp4"]:
        assert_like_reference(path.read_bytes(), -35 if path.suffix in (".aac", ".m4a", ".mp4") else -60)
