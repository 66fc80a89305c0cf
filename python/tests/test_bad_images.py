"""An image that cannot be decoded is an error with its name, never a wrong picture or a crash."""

import random
import struct

import pytest

import ferrosql as fs
from support.bad_images import BAD, GOOD, first
from support.datasets import write
from support.decoding import decode
from support.pictures import encode, patch, photo, raw_png
from support.processes import needs_proc, run_watching_memory
from support.variants import START_OF_FRAME, encodings


@pytest.mark.parametrize(
    "options",
    # A small crop can lie wholly within the part of a file that is there.
    [{}, {"size": 32}, {"size": 32, "crop": "center"}, {"size": 32, "crop": "random", "scale": (0.01, 0.02)}],
    ids=str,
)
@pytest.mark.parametrize("kind", BAD)
def test_the_error_names_the_sample(kind, options):
    with pytest.raises(fs.DecodeError, match="cats/culprit"):
        decode({"before": GOOD, "cats/culprit": BAD[kind], "after": GOOD}, **options)


@pytest.mark.parametrize("options", [{}, {"size": 32}, {"size": 32, "crop": "center"}], ids=str)
def test_a_jpeg_cut_short_and_closed_is_not_filled_with_grey(options):
    with pytest.raises(fs.DecodeError, match="culprit"):
        decode({"culprit": first(0.5, GOOD) + b"\xff\xd9"}, **options)


def test_the_name_is_given_when_the_query_leaves_it_out_and_earlier_batches_arrive():
    write("data", [{"image": GOOD}] * 4 + [{"basename": "culprit", "image": BAD["html"]}])
    batches = iter(fs.Loader("SELECT image FROM 'data'", batch_size=2, decode={"image": fs.Image(8)}, output="numpy"))
    assert [next(batches)["image"].shape for _ in range(2)] == [(2, 3, 8, 8)] * 2
    with pytest.raises(fs.DecodeError, match="culprit"):
        next(batches)


def test_random_damage_gives_pixels_or_a_decode_error():
    rng = random.Random(0)
    damaged = []
    for data in encodings().values():
        for reach in (40, 40, 700, 700, len(data), len(data)):
            copy = bytearray(data)
            for _ in range(2):
                copy[rng.randrange(min(reach, len(data)))] = rng.randrange(256)
            damaged.append({"image": bytes(copy)})
    write("data", damaged)
    for i in range(len(damaged)):
        source = fs.sql("SELECT image FROM 'data' WHERE sample_id = ?", [i])
        try:
            (batch,) = fs.Loader(source, decode={"image": fs.Image(16, crop="random")}, seed=i, output="numpy")
        except fs.DecodeError:
            continue
        assert batch["image"].shape == (1, 3, 16, 16)


@needs_proc
def test_a_huge_declared_size_is_refused_before_allocating():
    small = photo(16, 16)
    bombs = {
        "jpeg": patch(encode(small), START_OF_FRAME, 5, struct.pack(">HH", 60_000, 60_000)),
        "progressive": patch(encode(small, progressive=True), b"\xff\xc2", 5, struct.pack(">HH", 60_000, 60_000)),
        "png": raw_png(60_000, 60_000, 8, 2, [bytes(180_000)]),
        "gif": patch(encode(small, "GIF"), b"GIF", 6, struct.pack("<HH", 60_000, 60_000)),
        "bmp": patch(encode(small, "BMP"), b"BM", 18, struct.pack("<ii", 60_000, 60_000)),
        "whole-png-just-over-the-limit": raw_png(2**14, 2**14 + 1, 1, 0, [bytes(2**11)] * (2**14 + 1)),
    }
    write("data", [{"basename": name, "image": data} for name, data in bombs.items()])
    script = """
        for name in sys.argv[1:]:
            source = fs.sql("SELECT image FROM 'data' WHERE basename = ?", [name])
            for decoder in (fs.Image(), fs.Image(32, crop="center")):
                try:
                    list(fs.Loader(source, decode={"image": decoder}, output="numpy"))
                except fs.DecodeError:
                    print(name)
    """
    output, peak = run_watching_memory(script, *bombs)
    assert output.split() == [name for name in bombs for _ in range(2)]
    assert peak < 250 * 10**6
