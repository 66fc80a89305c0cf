"""Decoding and batching for the peers that only deliver bytes.

torchvision's native decoders and uint8 kernels are the fastest ones that Python offers them.
"""

import functools
import io
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torchvision.io import decode_image
from torchvision.transforms import v2

from . import CORES

Collate = Callable[[Iterable[Any]], tuple[Any, torch.Tensor]]


@functools.cache
def _shape(header: bytes) -> tuple[int, ...]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))[0]


def _view(blob: bytes) -> torch.Tensor:
    """A `.npy` image with no copy, channels last in memory, which is what torch resizes fastest."""
    shape = _shape(bytes(blob[8:128]))
    return torch.frombuffer(blob, dtype=torch.uint8, offset=128, count=math.prod(shape)).view(shape).permute(2, 0, 1)


def collator(task: str, side: int) -> Collate:
    """Turns rows with an encoded `image` and a `label` into a batch."""
    crop = [v2.RandomResizedCrop(side), v2.RandomHorizontalFlip()]
    steps = {"crop": crop, "pixels": crop, "whole": [v2.Resize((side, side))]}.get(task, [])

    def decode(blob: bytes) -> torch.Tensor:
        image = _view(blob) if task == "pixels" else decode_image(torch.frombuffer(blob, dtype=torch.uint8), mode="RGB")
        for step in steps:
            image = step(image)
        return image

    def collate(rows: Iterable[Any]) -> tuple[Any, torch.Tensor]:
        blobs, labels = zip(*((row["image"], int(row["label"])) for row in rows), strict=True)
        return blobs if task == "bytes" else torch.stack([decode(blob) for blob in blobs]), torch.tensor(labels)

    return collate


def loader_options(task: str, side: int, batch_size: int) -> dict[str, Any]:
    options = {"batch_size": batch_size, "collate_fn": collator(task, side)}
    if task == "bytes":
        return options  # With nothing to decode, sending bytes between processes costs more than workers gain.
    return options | {"num_workers": CORES, "persistent_workers": True, "multiprocessing_context": "fork"}
