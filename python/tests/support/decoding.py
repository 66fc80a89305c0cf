"""Images through the loader, and the tolerance that they are held to."""

import tempfile

import numpy as np

import ferrosql as fs
from support.datasets import write
from support.pictures import difference, reference
from support.queries import quoted


def decode(files, **options):
    """Stores {name: bytes} under `.jpg` names, whatever they hold, and loads them as one NumPy batch."""
    root = write(tempfile.mkdtemp(dir="."), [{"basename": name, "image": data} for name, data in files.items()])
    source = f"SELECT basename, image FROM {quoted(root)}"
    (batch,) = fs.Loader(source, batch_size=len(files), decode={"image": fs.Image(**options)}, output="numpy")
    return batch


def decode_beside_reference(files, **options):
    """Returns {name: (our pixels, the reference's)}."""
    batch = decode(files, layout="hwc", return_box=True, **options)
    results = zip(batch["basename"], batch["image"], batch["image_box"], batch["image_flipped"], strict=True)
    assert batch["basename"] == list(files)
    return {name: (pixels, reference(files[name], box, flipped, **options)) for name, pixels, box, flipped in results}


def assert_close(pairs):
    differences = {name: difference(*pair) for name, pair in pairs.items()}
    assert {name: value for name, value in differences.items() if value >= 5} == {}
    assert np.mean(list(differences.values())) < 2, differences


def assert_matches_reference(files, **options):
    assert_close(decode_beside_reference(files, **options))
