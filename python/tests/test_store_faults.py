"""A store that fails now and then changes no result, and one that keeps failing gives a clear error."""

import signal
import threading
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import ferrosql as fs
from support import datasets
from support.processes import PATIENCE_SECONDS, expect_line, finish, start
from support.proxy import PASSING_FAULTS
from support.remote import KB, MB, assert_stored, epoch, images, impatient, loader, noise, publish
from support.servers import PRIVATE, free_ports
from support.stores import CLOUDS, on
from support.writing import begin_with_notes, history, raises, read, samples, table

TARS, COMMITS = r"\.tar", r"/versions/v\d+\.json"


def fail_sometimes(store, share, faults=PASSING_FAULTS):
    return [store.proxy.inject(fault, chance=share / len(faults), seed=seed) for seed, fault in enumerate(faults)]


def once_in_time(work):
    """On a busy machine, even a sound store may answer too late for an impatient session."""
    for _ in range(20):
        with suppress(fs.StorageError):
            return work()
    return work()


@pytest.mark.parametrize("fault", PASSING_FAULTS)
@pytest.mark.parametrize("target", [r"manifest\.json", r"\.parquet", TARS])
def test_a_read_is_retried(store, fault, target):
    source = noise(4, 50 * KB)
    url, rule = publish(store, source), store.proxy.inject(fault, "GET", target, times=1)
    assert images(url, impatient()) == source["image"].to_pylist()
    assert rule.hits == 1


@on("s3", "azure", "gcs", "http", "hf")
@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_with_five_percent_of_requests_failing_an_epoch_is_the_same(store, shuffle):
    url = publish(store, noise(160, 20 * KB), noise(500, 2 * KB, 160))
    rules = [store.proxy.inject(503, "GET", TARS, times=1), *fail_sometimes(store, 0.05)]
    assert epoch(loader(url, shuffle=shuffle, session=impatient())) == epoch(loader("data", shuffle=shuffle))
    assert sum(rule.hits for rule in rules) > 0


def test_retries_back_off_and_end(store):
    url = publish(store, noise(1, KB))
    rule = store.proxy.inject(503, "GET", TARS)
    with raises(fs.StorageError, store.url(*store.shards()), 503):
        images(url, impatient(3, 15))
    assert 2 <= rule.hits <= 30


@pytest.mark.parametrize("fault", ["reset", "stall", "short body", "stalled body"])
def test_a_lasting_fault_is_an_error_and_leaves_nothing_in_the_cache(store, fault):
    url = publish(store, noise(4, 50 * KB))
    batches = once_in_time(lambda: loader(url, session=impatient(0.3)))
    store.proxy.inject(fault, "GET", TARS)
    try:
        # A client that continues a body from where it was cut gets through in the end.
        assert epoch(batches) == epoch(loader("data")) and "body" in fault
    except fs.StorageError as error:
        assert store.url(*store.shards()) in str(error)
    store.proxy.reset()
    assert once_in_time(lambda: epoch(batches)) == epoch(loader("data"))


@on("s3")
def test_a_query_that_failed_to_read_an_unsorted_layer_can_run_again(store):
    notes = [blob.hex() for blob in noise(400, KB)["image"].to_pylist()]
    root = datasets.write("data", datasets.numbered(len(notes)))
    datasets.add_layer(root, "notes", [(i * 73 % 400, {"note": notes[i * 73 % 400]}) for i in range(400)])
    pq.write_table(datasets.read_index(root, "index/notes.parquet"), root / "index/notes.parquet", row_group_size=20)
    query = fs.sql(f"SELECT note FROM '{store.upload()}'")

    store.proxy.inject(403, "GET", r"notes\.parquet")
    with raises(fs.AccessError, "notes.parquet"):
        query.to_arrow()
    store.proxy.reset()
    assert query.to_arrow()["note"].to_pylist() == notes


@on("s3", "azure", "gcs", "http")
@pytest.mark.parametrize(("status", "error"), [(403, fs.AccessError), (404, fs.NotFoundError)])
def test_a_refusal_is_not_retried(store, status, error):
    url = publish(store, noise(1, KB))
    rule = store.proxy.inject(status, target=TARS)
    with raises(error, store.url(*store.shards())):
        images(url)
    assert rule.hits <= 2


@on("s3", "azure")
def test_a_missing_bucket_is_named_as_the_cause(store):
    url = store.url().replace(PRIVATE, "no-such-place")
    for call in (images, lambda url: fs.write(noise(1, KB), url)):
        with pytest.raises(fs.StorageError, match=r"404 Not Found, (NoSuchBucket|ContainerNotFound)$"):
            call(url)


@pytest.mark.parametrize("fault", [403, 500])
def test_a_failing_store_is_not_taken_for_a_missing_file(store, fault):
    url = publish(store, table(samples(0, 2)))
    old = store.get("data/manifest.json")
    fs.write(table(samples(2, 3)), url, mode="append")
    store.put("data/manifest.json", old)
    store.proxy.inject(fault, target=r"v2\.json")
    # Version 1 would be a wrong answer.
    with raises(fs.AccessError if fault == 403 else fs.StorageError, url):
        images(url, impatient(0.2, 15))


def test_skipping_bad_rows_does_not_skip_an_outage(store):
    batches = loader(publish(store, noise(4, KB)), on_error="skip", session=impatient(0.2, 15))
    store.proxy.inject(500, target=TARS)
    with raises(fs.StorageError):
        epoch(batches)


@on("http")
def test_a_server_that_ignores_range(store):
    url = publish(store, noise(8, 50 * KB))
    store.proxy.inject("ignore range", target=TARS)
    with raises(fs.UnsupportedError, url, "Range"):
        fs.sql(f"SELECT image FROM '{url}' WHERE sample_id = 5").to_arrow()


def test_an_endpoint_that_never_answered_is_not_retried_for_long(store):
    session = fs.Session(storage_options={"endpoint": f"http://127.0.0.1:{free_ports(1)[0]}", "retry_seconds": 3600})
    with raises(fs.StorageError, store.url()):
        images(store.url(), session)


@on(*CLOUDS)
def test_writes_get_through_a_failing_store(store):
    session, rules = impatient(stall_seconds=15), fail_sometimes(store, 0.15, (429, 500, 503, "reset", "lost reply"))
    for first in range(4):
        mode = "append" if first else "create"
        assert fs.write(table(samples(first, first + 1)), store.url(), mode=mode, session=session) == first + 1
    assert sum(rule.hits for rule in rules) > 0
    store.proxy.reset()
    assert_stored(samples(0, 4), store)


@pytest.mark.parametrize(
    ("fault", "method", "target"),
    [(503, "PUT", r"\.tar\?"), ("lost reply", "PUT", r"\.tar\?"), ("lost reply", "POST", r"\.tar\?uploadId")],
    ids=["part refused", "part's reply lost", "completion's reply lost"],
)
def test_a_multipart_upload_is_retried(store, fault, method, target):
    rule = store.proxy.inject(fault, method, target, times=1)
    assert fs.write(noise(17, MB), store.url()) == 1
    assert (rule.hits, fs.verify(store.download())) == (1, [])


def test_an_upload_that_is_refused_is_aborted(store):
    store.proxy.inject(403, "PUT", r"\.tar\?", skip=1)
    with raises(fs.AccessError, store.url()):
        fs.write(noise(17, MB), store.url())
    assert store.proxy.requests("DELETE", r"\.tar\?uploadId")
    assert store.files() == {}


@on(*CLOUDS)
@pytest.mark.parametrize("mode", ["create", "append"])
def test_a_commit_whose_reply_is_lost_lands_once(store, mode):
    old = begin_with_notes() if mode == "append" else []
    url, version = store.upload(), 3 if old else 1
    rule = store.proxy.inject("lost reply", "PUT", COMMITS, times=1)
    assert fs.write(table(samples(6, 8)), url, mode=mode) == version
    assert (rule.hits, history(root=url)[-1]) == (1, version)
    assert_stored(old + samples(6, 8), store)


@pytest.mark.parametrize("mode", ["create", "append"])
def test_a_repeated_commit_that_finds_a_file_it_cannot_read_is_not_taken_for_lost(store, mode):
    old = samples(0, 2) if mode == "append" else []
    url = publish(store, table(old)) if old else store.url("data")
    store.proxy.inject(
        "lost reply", "PUT", COMMITS, times=1, then=lambda: store.proxy.inject(403, "GET", COMMITS, times=1)
    )
    with raises(fs.AccessError, "may have been committed"):
        fs.write(table(samples(2, 4)), url, mode=mode)
    assert (read(url), fs.verify(url)) == (old + samples(2, 4), [])


def test_a_conditional_put_that_meets_another_in_flight_is_repeated(store):
    url, rule = publish(store, table(samples(0, 2))), store.proxy.inject(409, "PUT", "/tags/", times=1)
    fs.tag(url, "first")
    assert (rule.hits, history("tags", url)) == (1, [["first"]])


def test_a_commit_that_may_have_landed_keeps_its_files(store):
    url = publish(store, table(samples(0, 2)))

    def lose_the_store():
        # Deletes still work, so that a writer which cleans up would do harm.
        store.proxy.inject(500, "GET|HEAD|PUT")

    store.proxy.inject("lost reply", "PUT", COMMITS, times=1, then=lose_the_store)
    try:
        assert fs.write(table(samples(2, 4)), url, mode="append", commit_id="job", session=impatient(0.3, 15)) == 2
    except fs.StorageError as error:
        assert url in str(error)
    store.proxy.reset()
    assert fs.write(table(samples(2, 4)), url, mode="append", commit_id="job") == 2
    assert (read(url), fs.verify(url)) == (samples(0, 4), [])


@on(*CLOUDS)
def test_a_writer_that_is_overtaken_just_before_its_commit(store):
    url = publish(store, table(samples(0, 2)))
    fs.write(table(samples(2, 3)), "data", mode="append")
    store.proxy.inject(store.upload, "PUT", COMMITS, times=1)
    assert fs.write(table(samples(3, 4)), url, mode="append") == 3
    assert_stored(samples(0, 4), store)


@on("open s3", "gcs")
def test_a_store_that_ignores_conditional_puts_is_not_written(store):
    url = publish(store, table(samples(0, 2)))
    before = store.contents()
    store.proxy.inject("ignore condition")
    with raises(fs.UnsupportedError, url):
        fs.write(table(samples(2, 3)), url, mode="append")
    assert store.contents() == before


def test_a_sync_gets_through_a_failing_store(store):
    expected, session = begin_with_notes(), impatient()
    fail_sometimes(store, 0.2, (503, "reset", "short body", "lost reply"))
    fs.sync("data", store.url(), session=session)
    fs.sync(store.url(), "copy", session=session)
    assert (read("copy"), fs.verify("copy")) == (expected, [])


@on("s3")
@pytest.mark.parametrize("megabytes", [1, 70])
def test_ctrl_c_stops_a_stalled_upload(store, megabytes):
    has_stalled = threading.Event()
    store.proxy.inject("stall", "PUT", TARS, then=has_stalled.set)
    script = """
        import pyarrow as pa

        patient = fs.Session(storage_options={"stall_seconds": 3600})
        try:
            fs.write(pa.table({"image": [bytes(10**6)] * int(sys.argv[2])}), sys.argv[1], session=patient)
        except KeyboardInterrupt:
            print("stopped")
    """
    with start(script, store.url(), str(megabytes)) as process:
        assert has_stalled.wait(PATIENCE_SECONDS)
        process.send_signal(signal.SIGINT)
        expect_line(process, "stopped")
        finish(process)
    assert store.files() == {}
