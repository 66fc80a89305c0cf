"""`fs.Video` gives the frames that decoding the whole video would."""

import av
import numpy as np
import PIL.Image
import pytest

import ferrosql as fs
from support.films import COUNT, ENCODINGS, encoded, enlarged
from support.recordings import film, load, numbers, picture, reference_frames, remux, spaced


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(int) - theirs).mean()


@pytest.mark.parametrize("name", ENCODINGS)
def test_frames_are_evenly_spaced_and_exactly_the_references(name):
    every = reference_frames(encoded(name))
    for data in (encoded(name), enlarged(encoded(name))):
        for frames in (2, 3, 8, 23, COUNT):
            clip = load(data, fs.Video(frames))
            assert numbers(clip) == spaced(COUNT, frames)
            np.testing.assert_array_equal(clip, every[spaced(COUNT, frames)])


@pytest.mark.parametrize("name", ["mp4", "open groups", "hevc", "mkv", "vp9", "avi"])
def test_a_window_spans_its_seconds(name):
    for data in (encoded(name), enlarged(encoded(name))):
        assert numbers(load(data, fs.Video(3, seconds=0.4))) == [0, 5, 10]
        assert numbers(load(data, fs.Video(3, seconds=0.36, window="center"))) == [25, 29, 34]
        assert numbers(load(data, fs.Video(2, seconds=100, window="random"))) == [0, COUNT - 1]
        clips = [numbers(load(data, fs.Video(3, seconds=0.4, window="random"), seed)) for seed in range(12)]
        assert all(clip == [clip[0], clip[0] + 5, clip[0] + 10] for clip in clips)
        assert len({clip[0] for clip in clips}) > 5


def test_a_short_video_repeats_its_frames_and_one_frame_is_the_middle():
    assert numbers(load(film(3), fs.Video())) == [0, 0, 0, 0, 1, 1, 1, 2]
    assert numbers(load(film(1), fs.Video(3))) == [0, 0, 0]
    assert numbers(load(film(9), fs.Video(1))) == [4]


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_at_a_variable_rate_frames_are_spaced_in_time(format):
    data = film(format=format, times=[*range(20), 40, 41, 90, 100])
    for data in (data, enlarged(data)):  # noqa: B020
        assert numbers(load(data, fs.Video(6))) == [0, 19, 20, 21, 21, 23]


def test_frames_that_were_edited_out_are_not_shown():
    def start_at_ten(packets):
        for packet in packets:
            packet.pts, packet.dts = packet.pts - 10 * packet.duration, packet.dts - 10 * packet.duration
        return packets

    data = remux([encoded("mp4")], change=start_at_ten)
    assert numbers(load(data, fs.Video())) == numbers(load(enlarged(data), fs.Video())) == [10 + n for n in spaced(50)]


def test_a_stream_that_was_cut_at_an_open_group_starts_at_its_key_frame():
    def from_the_second_key(packets):
        return packets[[at for at, packet in enumerate(packets) if packet.is_keyframe][1] :]

    data = remux([encoded("open groups")], "matroska", from_the_second_key)
    np.testing.assert_array_equal(load(data, fs.Video(2)), reference_frames(data)[[0, -1]])


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le", "yuv444p"])
@pytest.mark.parametrize("colors", [(1, 1), (1, 2), (5, 1), (5, 2)], ids=["709", "709 full", "601", "601 full"])
def test_colours_follow_the_stated_matrix_and_range(colors, pixels):
    clip = load(film(1, pixels=pixels, colors=colors, qp="0"), fs.Video(1, layout="hwc"))
    assert difference(clip[0, 20:], picture(0)[20:]) < (1.2 if pixels == "yuv444p" else 4)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_turned_upright(degrees, is_mirrored, format):
    stored = np.rot90(reference_frames(film(2)), degrees // 90, axes=(2, 3))
    data = film(2, format, turn=(degrees, is_mirrored))
    np.testing.assert_array_equal(load(data, fs.Video(2)), stored[..., ::-1] if is_mirrored else stored)
    assert load(data, fs.Video(2, (10, 20))).shape == (2, 3, 10, 20)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_of_several_streams_the_default_one_is_taken_or_the_one_named(format):
    data = remux([film(5), film(9, size=(128, 96))], format)
    # FFmpeg marks an MP4's first as the default, and none of a Matroska file's.
    assert load(data, fs.Video()).shape[2:] == ((64, 96) if format == "mp4" else (96, 128))
    assert [numbers(load(data, fs.Video(2, stream=at))) for at in (0, 1)] == [[0, 4], [0, 8]]
    with pytest.raises(fs.DecodeError, match="no video stream 2"):
        load(data, fs.Video(stream=2))


@pytest.mark.parametrize("size", [(50, 34), (2, 2), (101, 67)])
def test_odd_sizes(size):
    data = film(2, "webm", "libvpx-vp9", size=size)
    assert difference(load(data, fs.Video(2)), reference_frames(data)) < 2


def test_resizing_is_antialiased_as_pillows_is():
    data = film(2, size=(192, 128), noise=40)
    images = [PIL.Image.fromarray(frame) for frame in reference_frames(data).transpose(0, 2, 3, 1)]
    theirs = np.stack([image.resize((40, 30), PIL.Image.BILINEAR) for image in images])
    assert difference(load(data, fs.Video(2, (30, 40), layout="hwc")), theirs) < 0.5


def test_all_frames_have_one_crop_and_flip():
    still, decoder = film(1), fs.Video(3, 32, crop="random", flip=True, mean=0.5, std=0.5)
    clips = np.stack([load(still, decoder, seed) for seed in range(4)])
    assert (clips.shape, clips.dtype) == ((4, 3, 3, 32, 32), np.float32)
    assert (clips == clips[:, :1]).all() and len({clip.tobytes() for clip in clips}) == 4


def test_real_files(sample_files):
    for path in (sample_files / "video").glob("*.*"):
        if path.suffix != ".md":
            with av.open(path) as container:
                times = [frame.time for frame in container.decode(container.streams.best("video"))]
            due = np.searchsorted(times, np.linspace(times[0], times[-1], 8) + 0.0011) - 1
            theirs = reference_frames(path.read_bytes())[due]
            for data in (path.read_bytes(), enlarged(path.read_bytes())):
                assert difference(load(data, fs.Video()), theirs) == 0, path.name
