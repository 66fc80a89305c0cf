"""Real photos and the conformance suites of other decoders. These need FERROSQL_TEST_DATA."""

import pytest

import ferrosql as fs
from support.decoding import assert_close, assert_matches_reference, decode, decode_beside_reference
from support.pictures import encode, upright

EXTENSIONS = {".jpg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}


def images_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix in EXTENSIONS)
    assert paths, f"no images in {folder}"
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def pillow_decodes(data):
    try:
        upright(data)
    except (OSError, SyntaxError, ValueError):
        return False
    return True


@pytest.mark.parametrize("folder", ["flowers", "coco", "exif-orientation"])
@pytest.mark.parametrize(
    "options",
    [{}, {"crop": "center", "resize": 256}, {"crop": "random", "flip": True}],
    ids=["whole", "center", "random"],
)
def test_photos(sample_files, folder, options):
    assert_matches_reference(images_in(sample_files / folder), size=224, **options)


@pytest.mark.parametrize("size", [32, 80, 112])
def test_detailed_photos_reduced_inside_the_decoder(sample_files, size):
    assert_matches_reference(images_in(sample_files / "flowers"), size=size)


@pytest.mark.parametrize("subsampling", ["4:2:2", "4:2:0"])
@pytest.mark.parametrize("size", [48, 112])
def test_subsampled_photos_reduced_inside_the_decoder(sample_files, subsampling, size):
    files = list(images_in(sample_files / "flowers").items())[::3]
    saved = {name: encode(upright(data), quality=88, subsampling=subsampling) for name, data in files}
    assert_matches_reference(saved, size=size)


@pytest.mark.parametrize("folder", ["jpeg", "pngsuite", "formats"])
@pytest.mark.parametrize(
    "options", [{}, {"size": 48}, {"size": 48, "crop": "random"}], ids=["as stored", "whole", "random"]
)
def test_conformance_suites(sample_files, folder, options):
    pairs, refused = {}, {}
    for name, data in images_in(sample_files / folder).items():
        required = pillow_decodes(data)
        try:
            if required:
                pairs |= decode_beside_reference({name: data}, **options)
            else:
                assert decode({name: data}, **options)["image"].shape[:2] == (1, 3)
        except fs.DecodeError as error:
            if required:
                refused[name] = str(error)
    assert refused == {}
    assert_close(pairs)
