"""What a loader's epoch held, in a form that does not depend on its order, so that contenders can be compared."""

import zlib
from typing import Any

import numpy as np

from .results import Result

# Few enough rows that a wrong picture, or a picture under a wrong label, does not vanish in their mean.
_MEAN_ROWS = 4
_PIXEL_STEP = 5


class Contents:
    def __init__(self, task: str) -> None:
        self._task, self._checksum = task, 0
        self._by_label: dict[int, list[np.ndarray]] = {}

    def add(self, images: Any, labels: Any) -> None:
        labels = np.asarray(labels).ravel().tolist()
        if self._task == "bytes":
            self._checksum += sum(zlib.crc32(blob, label) for blob, label in zip(images, labels, strict=True))
            return
        pixels = np.asarray(images)
        pixels = pixels if pixels.shape[1] == 3 else pixels.transpose(0, 3, 1, 2)
        for picture, label in zip(pixels[:, :, ::_PIXEL_STEP, ::_PIXEL_STEP], labels, strict=True):
            self._by_label.setdefault(label, []).append(picture.copy())

    def describe(self, result: Result) -> None:
        if self._task == "bytes":
            result.checksum = str(self._checksum)
            return
        groups = [self._by_label[label] for label in sorted(self._by_label)]
        result.checksum = f"labels {zlib.crc32(repr(sorted((k, len(v)) for k, v in self._by_label.items())).encode())}"
        if self._task in ("crop", "pixels"):
            # Each contender draws its own crops, so only the mean colour can agree.
            result.pixels = np.concatenate(groups).mean(axis=(0, 2, 3)).tolist()
            return
        enough = np.searchsorted(np.cumsum([len(group) for group in groups]), _MEAN_ROWS) + 1
        result.pixels = np.concatenate(groups[:enough]).mean(axis=0).ravel().tolist()
