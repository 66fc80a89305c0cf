"""No secret shows in anything that a user may print, log or save."""

import base64
import json
import pickle

import pytest

import ferrosql as fs
from support import datasets, hub, servers
from support.datasets import blob
from support.queries import quoted
from support.remote import everything_shown, images, impatient, loader, publish
from support.servers import ACCOUNT_KEY, SECRET_KEY
from support.stores import on
from support.writing import samples, table

PASSWORD, SIGNATURE = "dummyPasswordInTheUrl", "dummySignatureInTheUrl"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
SECRETS = (SECRET_KEY, ACCOUNT_KEY, hub.TOKEN, hub.SIGNATURE, PASSWORD, BASIC, SIGNATURE)


def assert_no_secret(shown, *others):
    assert [secret for secret in (*SECRETS, *others) if secret in str(shown)] == []


def assert_fails_discreetly(action, error, *others):
    with pytest.raises(error) as caught:
        action()
    assert_no_secret(everything_shown(caught.value), *others)


@pytest.fixture
def url(store):
    """For a web server, with a password and a signature in it."""
    url = publish(store, table(samples(0, 4)))
    return f"{url.replace('//', f'//me:{PASSWORD}@')}?sig={SIGNATURE}" if url.startswith("http") else url


@on("http")
def test_the_password_and_the_query_go_with_every_request(store, url):
    assert images(url) == [blob(i) for i in range(4)]
    for request in store.proxy.log:
        assert request.headers["authorization"] == f"Basic {BASIC}"
        assert request.target.endswith(f"?sig={SIGNATURE}")


@on("s3", "azure", "http", "hf")
def test_plans_references_states_and_files(store, url, cache_dir):
    session = fs.Session(storage_options=store.options)
    query = session.sql(f"SELECT image FROM {quoted(url)} WHERE label < 2")
    batches = loader(url, 2, session=session, shuffle=True)
    next(iter(batches))
    references = session.sql(f"SELECT image FROM read_ferroload({quoted(url)}, refs => true)").to_arrow()
    fs.write(query, "copy")
    fs.sync(url, "synced", session=session)
    shown = {
        "plan": query.explain(),
        "plan of the function": session.sql(f"FROM read_ferroload({quoted(url)})").explain(),
        "analysis": session.sql(f"EXPLAIN ANALYZE SELECT image FROM {quoted(url)}").to_arrow().to_pylist(),
        "column names": session.sql(f"SELECT max(label) FROM {quoted(url)}").schema.names,
        "reprs": [session, query, batches, batches.stats()],
        "references": pickle.dumps(references),
        "state": json.dumps(batches.state_dict()),
        "history": session.sql(f"FROM ferroload_versions({quoted(url)})").to_arrow().to_pylist(),
        "files": [datasets.snapshot(folder) for folder in ("copy", "synced", cache_dir)],
    }
    assert [name for name, value in shown.items() if any(secret in str(value) for secret in SECRETS)] == []


@on("s3", "azure")
def test_manifests(store, url):
    session = fs.Session(storage_options=store.options)
    fs.write(session.sql(f"FROM {quoted(url)}"), store.url("linked"), link=True)
    fs.write(session.sql(f"FROM {quoted(url)}"), url, mode="append")
    assert_no_secret([store.contents(), store.contents("linked")])


@on("s3", "azure", "http", "hf")
@pytest.mark.parametrize("fault", [400, 403, 404, 500, "reset", "short body"])
def test_errors_of_the_store(store, url, fault, no_cache):
    session = impatient(0.1, 15, **store.options)
    for target in (r"\.tar", r"\.parquet", ""):
        store.proxy.inject(fault, "GET", target)
        assert_fails_discreetly(lambda: images(url, session), fs.Error)
        if target == r"\.tar":
            assert_fails_discreetly(lambda: list(loader(url, session=session)), fs.Error)


@on("http")
def test_errors_of_the_user(store, url):
    for text in (
        "SELECT colour FROM {}",
        "FROM read_ferroload({}, version => 9)",
        "FROM read_ferroload({}, layers => ['absent'])",
        "COPY (FROM 'data') TO {} STORED AS ferroload",
    ):
        assert_fails_discreetly(lambda text=text: fs.sql(text.format(quoted(url))).to_arrow(), fs.Error)
    for wrong in (
        url.replace("/data", "/absent"),
        url.replace("http", "ftp"),
        url.replace("127.0.0.1:", "127.0.0.1:x"),
    ):
        assert_fails_discreetly(lambda wrong=wrong: images(wrong), fs.Error)


@on("http")
def test_the_problems_that_verify_lists(store, url):
    store.delete(*store.shards())
    problems = fs.verify(url)
    assert problems
    assert_no_secret(problems)


def test_a_session_token_that_the_store_quotes(store, url, s3_server):
    key_id, secret, token = servers.temporary_reader(s3_server)
    session = impatient(
        0.1, 15, **store.options | {"access_key_id": key_id, "secret_access_key": secret, "token": token}
    )
    for status in (400, 403, 500):
        store.proxy.reset()
        store.proxy.inject(status)
        assert_fails_discreetly(lambda: images(url, session), fs.Error, secret, token)


@on("s3", "azure")
def test_options_that_are_refused(store, url):
    mistakes = [{"secret_acess_key": SECRET_KEY}, {"secret_access_key": [SECRET_KEY]}]
    if url.startswith("az"):
        mistakes += [{"account_key": f"{ACCOUNT_KEY}!"}]
    for mistake in mistakes:
        options = store.options | mistake
        assert_fails_discreetly(lambda options=options: images(url, fs.Session(storage_options=options)), fs.Error)
