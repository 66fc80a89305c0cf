"""The workloads on files of other formats, with their sizes and targets."""

from collections.abc import Iterator

from . import files, in_place
from .contest import QUERY_ROWS, Contest
from .results import Comparison

_TENSOR_BYTES = 300e6


class FileWork(Contest):
    WORKLOADS = (*files.FORMATS, "parquet-row", "tensors")

    def workload(self, name: str) -> Iterator[Comparison]:
        match name:
            case "parquet-row":
                yield from self._parquet_row()
            case "tensors":
                yield from self._tensors()
            case _:
                yield from self._files(name)

    def _files(self, kind: str) -> Iterator[Comparison]:
        count = max(3000, round(QUERY_ROWS * self.scale))
        path = files.corpus(count) / f"corpus.{kind}"
        for result, measure, names, target, against in (
            ("Python", files.to_python, files.TO_PYTHON, 2.0, "fast-axolotl"),
            ("Arrow", files.to_arrow, files.TO_ARROW, 1.0, "duckdb"),
        ):
            title = f"{files.FORMATS[kind]} to {result} ({count:,} rows of 500 B)"
            comparison = Comparison(title, "rows/s", target, against=against)
            for name in names:
                self.enter(comparison, name, measure, path, count)
            yield comparison

    def _parquet_row(self) -> Iterator[Comparison]:
        count = max(3000, round(QUERY_ROWS * self.scale))
        for group_rows, codec in ((10_000, "snappy"), (1000, "snappy"), (10_000, "zstd")):
            title = f"A random row of a Parquet file ({count:,} rows of 500 B, groups of {group_rows:,}, {codec})"
            comparison = Comparison(title, "rows/s", 10.0, against="indexed-parquet")
            path = in_place.text_file(count, group_rows, codec)
            for name in in_place.ROW_CONTENDERS:
                self.enter(comparison, name, in_place.random_row, path, self.seconds)
            yield comparison

    def _tensors(self) -> Iterator[Comparison]:
        for dtype, shape in (("float32", (768,)), ("uint8", (3, 64, 64)), ("float32", (3, 128, 128))):
            title = f"Shuffled batches of {dtype} {list(shape)}"
            measured, folder = (
                Comparison(title, "samples/s", 1.0),
                in_place.tensor_files(dtype, shape, _TENSOR_BYTES * self.scale),
            )
            for name in in_place.TENSOR_CONTENDERS:
                self.enter(measured, name, in_place.shuffled_tensors, folder, self.seconds)
            variants = {name: measured.results.pop(name) for name in in_place.VARIANTS if name in measured.results}
            for peer, target in (("h5py", 2.0), ("lmdb", 1.0)):
                yield Comparison(f"{title}, against {peer}", "samples/s", target, measured.results, peer)
            for name, result in variants.items():
                results = measured.results | {"ferrosql": result}
                yield Comparison(f"{title}, {in_place.VARIANTS[name]}", "samples/s", 2.0, results, "h5py")
