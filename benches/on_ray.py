"""Work on a Ray cluster of one node with all the cores. It runs only under scripts/loopback-only."""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from . import CACHE, CORES, stores
from .corpus import Corpus
from .results import Result

Read = Callable[[Path, int | None], Any]


@contextlib.contextmanager
def cluster() -> Iterator[None]:
    import ray

    assert os.environ.get("FERROSQL_LOOPBACK_ONLY"), "Ray contacts outside addresses"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        ray.init(
            address="local", num_cpus=CORES, include_dashboard=False, object_store_memory=4 << 30, _temp_dir=scratch
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        try:
            yield
        finally:
            ray.shutdown()


def _decoded(source: object, side: int | None) -> Any:
    import ferrosql as fs
    import ferrosql.ray

    return ferrosql.ray.read(source, decode={"image": fs.Image(side, layout="hwc")})


def _ferrosql(store: Path, side: int | None) -> Any:
    return _decoded(f"SELECT image, label FROM {stores.quoted(store)}", side)


def _ferrosql_files(store: Path, side: int | None) -> Any:
    import ferrosql as fs

    return _decoded(fs.read_folder(store), side)


def _ferrosql_tars(store: Path, side: int | None) -> Any:
    import ferrosql as fs

    return _decoded(fs.read_webdataset(store), side)


def _read_images(store: Path, side: int | None) -> Any:
    import ray

    # Its default of 200 blocks is slower.
    return ray.data.read_images(str(store), size=side and (side, side), mode="RGB", override_num_blocks=4 * CORES)


def _read_webdataset(store: Path, side: int | None) -> Any:
    import ray

    # Its own decoder neither resizes nor converts, and a `map` behind it is slower than this.
    def decode(sample: dict[str, Any]) -> dict[str, Any]:
        import numpy as np
        from PIL import Image

        image = Image.open(io.BytesIO(sample["jpg"]))
        if side:
            image.draft("RGB", (side, side))
            image = image.resize((side, side), Image.BILINEAR)
        return {
            "image": np.asarray(image if image.mode == "RGB" else image.convert("RGB")),
            "label": int(sample["cls"]),
        }

    return ray.data.read_webdataset(str(store), decoder=decode, override_num_blocks=len(list(store.iterdir())))


# With the store that each reads. Ours on the peers' own files are set against them too.
CONTENDERS: dict[str, tuple[Read, str]] = {
    "ferrosql": (_ferrosql, "ferroload"),
    "ferrosql-files": (_ferrosql_files, "files"),
    "ferrosql-tars": (_ferrosql_tars, "tars"),
    "ray-images": (_read_images, "files"),
    "ray-webdataset": (_read_webdataset, "tars"),
}
VARIANTS = {"ferrosql-files": "from the same files", "ferrosql-tars": "from the same tars"}


def drain(dataset: Any) -> int:
    """Waits until each block is in the object store, and fetches none."""
    return sum(bundle.num_rows() for bundle in dataset.iter_internal_ref_bundles())


def _best(work: Callable[[], int], rows: int, repeats: int) -> Result:
    """Rows a second in the best of `repeats` runs, after one that starts the workers."""
    rates = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        if (done := work()) != rows:
            raise ValueError(f"gave {done} rows, not {rows}")
        rates.append(rows / (time.perf_counter() - start))
    return Result(max(rates[1:]), samples=rates[1:])


def read(names: list[str], corpus: Corpus, side: int | None, repeats: int) -> dict[str, Result]:
    """From the path to the last decoded block. The contenders take turns on one cluster, which is slow to start."""

    def measure(name: str) -> Result:
        make, store = CONTENDERS[name]
        return _best(lambda: drain(make(stores.location(corpus, store), side)), corpus.rows, repeats)

    with cluster():
        return {name: measure(name) for name in names}


def write(corpus: Corpus, repeats: int) -> dict[str, Result]:
    """Importing tars, survey and commit included."""
    import ferrosql as fs
    import ferrosql.ray

    def imported(write: Callable[..., int], executor: Any) -> int:
        with tempfile.TemporaryDirectory(prefix="write-", dir=CACHE) as out:
            write(fs.read_webdataset(stores.location(corpus, "tars"), executor=executor), out)
            return fs.sql(f"FROM {stores.quoted(Path(out))}").count()

    with cluster():
        return {
            "ferrosql": _best(lambda: imported(ferrosql.ray.write, "ray"), corpus.rows, repeats),
            "ferrosql, without Ray": _best(lambda: imported(fs.write, "local"), corpus.rows, repeats),
        }


def driver_memory(corpus: Corpus, copies: list[int]) -> dict[str, Result]:
    """The driver's peak while it has so many copies of the corpus imported, decoded and given a layer."""
    import ferrosql as fs
    import ferrosql.ray

    from .memory import Peak

    def job(count: int, scratch: Path) -> None:
        rows = f"SELECT image, label FROM {stores.quoted(stores.location(corpus, 'ferroload'))}"
        linked, copied = scratch / "linked", scratch / "copied"
        session, decode = fs.Session(allow_roots=CACHE), {"image": fs.Image(32)}
        fs.write(" UNION ALL ".join([rows] * count), linked, link=True, pin=False, session=session)
        ferrosql.ray.write(f"FROM {stores.quoted(linked)}", copied, session=session)
        drain(ferrosql.ray.read(f"FROM {stores.quoted(copied)} ORDER BY label", decode=decode))
        options = {"decode": decode, "output": "numpy", "executor": "ray"}
        fs.add_layer(copied, "means", lambda batch: {"mean": batch["image"].mean(axis=(2, 3))}, **options)

    results = {}
    with cluster(), ThreadPoolExecutor(1) as thread:
        for count in copies:
            with tempfile.TemporaryDirectory(prefix="memory-", dir=CACHE) as scratch:
                peak, running = Peak(), thread.submit(job, count, Path(scratch))
                while not wait([running], timeout=0.02).done:
                    peak.sample(os.getpid())
                running.result()
                results[str(count)] = Result(peak.megabytes)
    return results
