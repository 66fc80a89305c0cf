"""What would hold the loader back on a host with many cores, measured on a host with few."""

import ctypes
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import cache, isolate, loaders, stores
from .corpus import Corpus
from .results import Comparison, Result

_BATCH_SIZES = (8, 32, 128)
_THREADS = (16, 100)
# Slow enough for a few cores to do the real work of a hundred threads.
_ROW_NANOSECONDS_A_THREAD = 120_000
_SLOW_READS = Path(__file__).with_name("slow_reads.c")


def serial_shares(title: str, photos: Corpus, thumbnails: Corpus, seconds: float) -> Iterator[Comparison]:
    """Thumbnails stand in for many cores: batches come as often, and handing one over copies nothing.

    On few cores the taker wakes so seldom that its code has left the caches. The last figure shows that.
    """
    for corpus in (photos, thumbnails):
        stores.build(corpus, "ferroload")
    for batch_size, is_paced_by_photos in [*((size, False) for size in _BATCH_SIZES), (_BATCH_SIZES[-1], True)]:
        job = loaders.Job(stores.location(photos, "ferroload"), "crop", photos.rows, batch_size)
        quick = loaders.Job(stores.location(thumbnails, "ferroload"), "decode", thumbnails.rows, batch_size)
        results = {"ferrosql": isolate.call(_serial_share, job, job if is_paced_by_photos else quick, seconds)}
        pace = "this host's pace" if is_paced_by_photos else "the pace of many cores"
        yield Comparison(f"Serial share of {title}, batches of {batch_size}, at {pace}", "%", 1, results)


def idle_shares(thumbnails: Corpus, seconds: float) -> Iterator[Comparison]:
    def compile_into(out: Path) -> None:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", _SLOW_READS, "-o", out / "lib.so", "-lm", "-ldl"], check=True)

    stores.build(thumbnails, "ferroload")
    library = cache.build(cache.location("slow-reads", _SLOW_READS.read_text()), compile_into) / "lib.so"
    job = loaders.Job(stores.location(thumbnails, "ferroload"), "whole", thumbnails.rows, 0)
    for threads in _THREADS:
        for batch_size in _BATCH_SIZES:
            case = replace(job, batch_size=batch_size, threads=threads)
            result = isolate.call(_idle_share, case, seconds, environment={"LD_PRELOAD": str(library)})
            yield Comparison(f"Idle time of {threads} threads, batches of {batch_size}", "%", 10, {"ferrosql": result})


def _serial_share(job: loaders.Job, pacing: loaders.Job, seconds: float) -> Result:
    """An upper bound on the processor time that more cores cannot share.

    It counts the thread that takes `pacing`'s batches, and all that the other threads do when rows have only a label:
    the order, the locks and the assembly, though only the locks are serial.
    """
    import ferrosql as fs

    def cost_of_a_row(epoch: loaders.Epoch) -> tuple[float, float]:
        """On this thread, and on the others."""
        rows, own, total, end = 0, time.thread_time(), time.process_time(), time.perf_counter() + seconds
        while time.perf_counter() < end:
            rows += sum(len(labels) for _, labels in epoch())
        own = time.thread_time() - own
        return own / rows, (time.process_time() - total - own) / rows

    photos = loaders.open_ferrosql(job)
    labels = fs.Loader(f"SELECT label FROM {stores.quoted(job.store)}", job.batch_size, shuffle=True)
    cost_of_a_row(photos)
    photo = sum(cost_of_a_row(photos))
    taker, _ = cost_of_a_row(loaders.open_ferrosql(pacing))
    _, scheduling = cost_of_a_row(lambda: ((None, batch["label"]) for batch in labels))
    microseconds = [1e6 * part for part in (taker, scheduling, photo)]
    return Result(100 * (taker + scheduling) / photo, samples=microseconds)


def _idle_share(job: loaders.Job, seconds: float) -> Result:
    """How much of their time threads have no row, if rows take as uneven times as photos do. They sleep for them."""
    assert job.threads
    library, epoch = ctypes.CDLL(None), loaders.open_ferrosql(job)
    library.slept.restype = ctypes.c_long
    library.slow_down(ctypes.c_long(_ROW_NANOSECONDS_A_THREAD * job.threads))
    batches = iter(epoch())
    next(batches)
    began, slept = time.perf_counter(), library.slept()
    while time.perf_counter() - began < seconds and next(batches, None):
        pass
    return Result(100 - 100 * (library.slept() - slept) / 1e9 / job.threads / (time.perf_counter() - began))
