"""`image_tensor` in both engines and in a user's own DataFusion context."""

import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import ferrosql as fs
import ferrosql.datafusion
from support.datasets import write
from support.decoding import assert_close
from support.engines import ENGINES, applied, every_engine
from support.pictures import encode, patch, photo, upright
from support.processes import expect_line, finish, interrupt_at_work, needs_proc, run, run_watching_memory, start
from support.queries import measure
from support.variants import encodings, orientations

MIB = 2**20


def tensors(query, files, max_side):
    """Returns {name: pixels}."""
    blobs = applied(query, f"image_tensor(image, {max_side})", files)
    return {name: np.load(io.BytesIO(blob)) for name, blob in blobs.items()}


def assert_as_pillow(query, files, max_side):
    pairs = {}
    for name, pixels in tensors(query, files, max_side).items():
        picture = upright(files[name])
        scale = min(1, max_side / max(picture.size))
        assert (pixels.dtype, pixels.flags.c_contiguous, pixels.shape[2]) == (np.uint8, True, 3)
        assert pixels.shape[:2] == tuple(max(1, int(side * scale + 0.5)) for side in picture.size[::-1]), name
        pairs[name] = pixels, np.asarray(picture.resize(pixels.shape[1::-1], Image.BILINEAR))
    assert pairs.keys() == files.keys()
    assert_close(pairs)


@every_engine
def test_every_format_matches_pillow(query):
    assert_as_pillow(query, encodings(), 96)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation_comes_out_upright(format):
    assert_as_pillow(ENGINES["ferrosql"], orientations(200, 120, format), 64)


def test_any_shape_keeps_its_aspect():
    sizes = [(1, 1), (1, 5000), (5000, 1), (64, 64), (65, 64), *np.random.default_rng(0).integers(1, 300, (40, 2))]
    files = {f"{width}x{height}": encode(photo(int(width), int(height)), "PNG") for width, height in sizes}
    assert_as_pillow(ENGINES["ferrosql"], files, 64)


def test_a_small_image_keeps_its_exact_pixels():
    picture = photo(37, 21)
    assert np.array_equal(tensors(ENGINES["ferrosql"], {"a": encode(picture, "PNG")}, 64)["a"], picture)


@every_engine
def test_real_photos(query, sample_files):
    files = {path.name: path.read_bytes() for path in sorted((sample_files / "flowers").rglob("*.jpg"))[::15]}
    assert len(files) > 10
    assert_as_pillow(query, files, 160)


def test_the_engines_agree_on_every_byte_and_on_the_order():
    write("data", [{"image": encode(photo(40 + i % 50, 30, i), "JPEG") if i % 7 else None} for i in range(300)])
    text = "SELECT image_tensor(image, 32) AS pixels FROM read_ferroload('data') ORDER BY sample_id"
    first, *others = (query(text)["pixels"].to_pylist() for query in ENGINES.values())
    assert len(set(first)) > 250
    assert others == [first, first]


@pytest.mark.parametrize("kind", [pa.binary(), pa.binary_view(), pa.dictionary(pa.int32(), pa.binary())], ids=str)
def test_blobs_from_elsewhere(kind):
    session, picture = fs.Session(), photo(9, 5)
    session.register("t", pa.table({"b": pa.array([encode(picture, "PNG"), None]).cast(kind)}))
    pixels, null = session.sql("SELECT image_tensor(b, 9) FROM t").to_arrow()[0].to_pylist()
    assert np.array_equal(np.load(io.BytesIO(pixels)), picture) and null is None


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (encode(photo(200, 200))[:2000], "truncated|Premature|premature"),
        (patch(encode(photo(16, 16)), b"\xff\xc0", 5, (60000).to_bytes(2, "big") * 2), "over the limit"),
    ],
    ids=["empty", "truncated", "huge"],
)
def test_a_blob_that_does_not_decode(data, cause):
    write("data", [{"image": data}])
    with pytest.raises(fs.DecodeError, match=f"image_tensor: cannot decode a blob of {len(data)} bytes: .*({cause})"):
        fs.sql("SELECT image_tensor(image, 100000) FROM 'data'").to_arrow()


def test_a_reference_is_not_a_blob():
    write("data", [{"image": b"x"}])
    with pytest.raises(fs.QueryError, match="ferroload_read gives the bytes"):
        fs.sql("SELECT image_tensor(image, 8) FROM read_ferroload('data', refs => true)")


def test_a_loader_calls_it_batch_by_batch():
    write("data", [{"image": encode(photo(20, 10, i), "PNG"), "i": i} for i in range(40)])
    with measure() as read:
        loader = fs.Loader(
            "SELECT i, image_tensor(image, 20) AS x FROM 'data'", batch_size=6, shuffle=True, output="numpy"
        )
    assert read.blobs == 0
    served = [pair for batch in loader for pair in zip(batch["i"], batch["x"], strict=True)]
    assert sorted(i for i, _ in served) == list(range(40))
    assert all(np.array_equal(np.load(io.BytesIO(pixels)), photo(20, 10, int(i))) for i, pixels in served)


def test_it_works_in_a_forked_child():
    write("data", [{"image": encode(photo(64, 64))}] * 50)
    script = """
        import os, warnings
        warnings.simplefilter("ignore")
        text = "SELECT image_tensor(image, 16) FROM 'data'"
        expected = fs.sql(text).to_arrow()
        if os.fork() == 0:
            os._exit(fs.sql(text).to_arrow() != expected)
        print(os.wait()[1])
    """
    assert run(script) == "0"


def write_flat_pictures(count):
    """Files of under 1 KB, whose pixels take 3 MiB each."""
    write("data", [{"image": encode(Image.new("1", (1024, 1024)), "PNG")}] * count)


@needs_proc
@pytest.mark.parametrize(
    "batches",
    [
        "fs.Session(threads=2).sql(text).to_batches()",
        "(b.to_pyarrow() for b in context.sql(text).execute_stream())",
    ],
    ids=["ferrosql", "datafusion"],
)
def test_results_far_larger_than_their_blobs_stream(batches):
    write_flat_pictures(500)
    script = f"""
        import datafusion, ferrosql.datafusion
        config = datafusion.SessionConfig().with_target_partitions(2)
        context = ferrosql.datafusion.register(datafusion.SessionContext(config))
        text = "SELECT image_tensor(image, 1024) FROM read_ferroload('data')"
        print(sum(batch.nbytes for batch in {batches}) >> 20)
    """
    output, peak = run_watching_memory(script)
    assert output == "1500"
    assert peak < 900 * MIB


def test_ctrl_c_stops_an_aggregate():
    write_flat_pictures(100)
    script = """
        query = fs.sql("SELECT count(DISTINCT image_tensor(image, 1024)) FROM 'data', range(1000000)")
        try:
            print("ready")
            query.to_arrow()
        except KeyboardInterrupt:
            print("stopped")
    """
    with start(script) as process:
        expect_line(process, "ready")
        interrupt_at_work(process)
        assert finish(process) == "stopped"
