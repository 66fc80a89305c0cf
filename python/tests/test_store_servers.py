"""The servers and the proxy do what the tests of object stores rely on, as seen by a client that is not ours."""

from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from obstore.exceptions import AlreadyExistsError, PermissionDeniedError
from obstore.store import from_url

from support import hub, servers
from support.processes import PATIENCE_SECONDS, wait_for
from support.stores import CLOUDS, on


def client(store, **changes):
    options = {name: value for name, value in (store.options | changes).items() if name != "anonymous"}
    if "anonymous" in store.options:
        key = '{"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true}'
        options["service_account_key"] = key
    return from_url(store.url(), client_options={"allow_http": True}, retry_config={"max_retries": 0}, **options)


def fetch(url, timeout=PATIENCE_SECONDS, **headers):
    with urlopen(Request(url, headers=headers), timeout=timeout) as response:
        return response.status, response.read()


@on(*CLOUDS)
def test_one_of_many_conditional_puts_wins(store):
    ours = client(store)

    def create(path, number):
        try:
            ours.put(path, b"%d" % number, mode="create")
        except AlreadyExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as pool:
        for path in "abcde":
            assert list(filter(None, pool.map(create, path * 8, range(8)))) == [store.get(f"data/{path}")]


@on(*CLOUDS)
def test_parts_are_joined_and_ranges_served(store):
    ours, content = client(store), bytes(range(256)) * 24_000
    ours.put("large", content, use_multipart=True)
    assert bytes(ours.get_range("large", start=5_242_000, length=1000)) == content[5_242_000:5_243_000]
    assert [entry["size"] for entry in ours.list().collect()] == [len(content)]
    ours.delete("large")
    assert store.files() == {}


@pytest.mark.parametrize(("store", "key"), [("s3", "secret_access_key"), ("azure", "account_key")], indirect=["store"])
def test_signatures_are_checked(store, key):
    with pytest.raises(PermissionDeniedError):
        client(store, **{key: "d3Jvbmc="}).put("file", b"x")


def test_a_temporary_reader_needs_its_token_and_cannot_write(store, s3_server):
    store.put("data/file", b"x")
    key_id, secret, token = servers.temporary_reader(s3_server)
    keys = {"access_key_id": key_id, "secret_access_key": secret}
    assert bytes(client(store, **keys, token=token).get("file").bytes()) == b"x"
    with pytest.raises(PermissionDeniedError):
        client(store, **keys, token=token).put("file", b"y")
    with pytest.raises(PermissionDeniedError):
        client(store, **keys).get("file")


@on("gcs")
def test_the_proxy_can_drop_a_condition_or_a_reply(store):
    store.put("data/file", b"old")
    store.proxy.inject("ignore condition", times=1)
    client(store).put("file", b"new", mode="create")
    store.proxy.inject("lost reply")
    with pytest.raises(Exception, match="error sending request"):
        client(store).put("other", b"landed")
    assert store.contents() == {"file": b"new", "other": b"landed"}


@on("http")
def test_the_proxy_injects_each_fault(store):
    store.put("data", b"0123456789")
    outcomes = {
        503: HTTPError,
        "reset": ConnectionResetError,
        "stall": TimeoutError,
        "short body": IncompleteRead,
        "stalled body": TimeoutError,
    }
    for fault, error in outcomes.items():
        rule = store.proxy.inject(fault, times=1)
        with pytest.raises(error):
            fetch(store.url(), 0.5 if error is TimeoutError else PATIENCE_SECONDS)
        wait_for(lambda rule=rule: rule.hits)
    store.proxy.reset()
    store.proxy.inject("ignore range", skip=1)
    assert [fetch(store.url(), Range="bytes=2-4") for _ in range(2)] == [(206, b"234"), (200, b"0123456789")]
    assert (store.proxy.received(), store.proxy.rounds(), store.proxy.most_at_once()) == (13, 2, 1)


@on("hf")
def test_the_hub_checks_the_token_and_redirects(store):
    store.put("data", b"content")
    url = f"{store.hub.url}/datasets/owner/name/resolve/main/data"
    assert fetch(url, Authorization=f"Bearer {hub.TOKEN}") == (200, b"content")
    with pytest.raises(HTTPError, match="401"):
        fetch(url)
