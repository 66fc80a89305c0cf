"""JAX, TensorFlow and Lightning, each the real one."""

import pyarrow as pa
import pytest

import ferrosql as fs
from support.datasets import write
from support.pictures import encode, photo
from support.processes import OFFLINE, start

SCRIPT = """
    import numpy as np, pyarrow as pa
    import {output} as framework

    text = "SELECT image, label, range(label) AS tokens, basename FROM 'data'"
    options = dict(decode=dict(image=fs.Image(8, "center", mean=0.5, std=0.5, layout="hwc")))
    # All batches are kept, so memory that was used again too early would show.
    batches = list(fs.Loader(text, 2, pad=dict(tokens=0), output="{output}", **options))
    for batch, expected in zip(batches, fs.Loader(text, 2, pad=dict(tokens=0), output="numpy", **options), strict=True):
        assert batch.pop("basename") == expected["basename"]
        for name, tensor in batch.items():
            assert isinstance(tensor, framework.{tensor})
            np.testing.assert_array_equal(tensor, expected[name])
    assert isinstance(fs.Dataset(text, output="{output}", **options)[3]["image"], framework.{tensor})
    np.testing.assert_allclose({total}(batches[0]["image"]), np.sum(batches[0]["image"]), atol=1e-3)
    try:
        print(int(next(iter(fs.Loader(pa.table(dict(n=[2**40])), output="{output}")))["n"][0]))
    except fs.ArgumentError as error:
        print(error)
    print("torch" in sys.modules)
"""


@pytest.mark.parametrize(
    ("output", "tensor", "total", "large"),
    [
        ("jax", "Array", "framework.jit(framework.numpy.sum)", "turn on jax_enable_x64"),
        ("tensorflow", "Tensor", "framework.function(framework.reduce_sum)", str(2**40)),
    ],
    ids=["jax", "tensorflow"],
)
def test_output_needs_no_torch(output, tensor, total, large):
    write("data", [{"image": encode(photo(20, 16, i)), "label": i % 4} for i in range(24)])
    with start(SCRIPT.format(output=output, tensor=tensor, total=total), env=OFFLINE) as process:
        printed, errors = process.communicate()
    assert printed.endswith(f"{large}\nFalse\n"), errors


@pytest.mark.filterwarnings("ignore")
def test_lightning_resumes_from_any_checkpoint():
    from support.fitting import fit

    def loader():
        return fs.Loader(pa.table({"sample_id": range(15)}), 4, shuffle=True)

    whole, alone = fit(loader(), "saved", max_epochs=3), loader()
    assert whole == [[epoch, batch["sample_id"].tolist()] for epoch in range(3) for batch in alone]
    for checkpoint, steps in {"step=1": 1, "step=4": 4, "step=6": 6, "step=8": 8, "epoch=0": 4, "epoch=1": 8}.items():
        assert fit(loader(), "saved", checkpoint, max_epochs=3) == whole[steps:], checkpoint
