"""How DuckDB's queries get credentials for a store, and where those must never show."""

import functools
import gc
import os
import weakref

import duckdb
import pytest

import ferrosql as fs
import ferrosql.duckdb
from ferrosql import _duckdb_secrets
from support import duck, hub
from support.duck import OFFLINE, copy, expansion, fetch, needs_v2_api, to_arrow
from support.queries import quoted
from support.remote import everything_shown, images, noise, publish
from support.servers import KEY_ID, SECRET_KEY
from support.stores import on

ROWS = noise(4, 100)
IMAGES = ROWS["image"].to_pylist()
TOKEN = "dummy;Token=OfTheWeb"
HTTPFS = os.environ.get("FERROSQL_TEST_HTTPFS")
connect = functools.partial(duck.connect, allow_unredacted_secrets=True)


@pytest.fixture
def url(store, monkeypatch, no_cache):
    """A dataset for which the environment has a loopback address, and no credentials."""
    url = publish(store, ROWS)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", store.proxy.url)
    if "endpoint" in store.options:
        public = f"AccountName={store.options.get('account_name')};BlobEndpoint={store.options['endpoint']}"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", public)
    return url


@pytest.fixture
def create_secret(monkeypatch):
    """Most types come with `httpfs` or `azure`. Where its file is not at hand, the secret is given as it prints."""
    printed = []

    def create(connection, kind, scope, **fields):
        name = f"secret{len(printed)}"
        values = "".join(f";{key}={value}" for key, value in sorted(fields.items()))
        printed.append(f"name={name};type={kind};provider=config;serializable=true;scope={scope}{values}")
        if HTTPFS and kind != "azure":
            values = "".join(f", {key} {quoted(value)}" for key, value in fields.items())
            fetch(connection, f"LOAD {quoted(HTTPFS)}")
            fetch(connection, f"CREATE SECRET {name} (TYPE {kind}, SCOPE {quoted(scope)}{values})")
        else:
            monkeypatch.setattr(_duckdb_secrets, "_secrets", lambda _: printed)

    return create


def read(connection, url):
    return [image for (image,) in fetch(connection, f"SELECT image FROM {quoted(url)}")]


def keys(store, secret=SECRET_KEY):
    host = store.proxy.url.removeprefix("http://")
    return {"key_id": KEY_ID, "secret": secret, "endpoint": host, "use_ssl": "false", "url_style": "path"}


def with_options(store, **changes):
    config = OFFLINE | {"allow_unredacted_secrets": True}
    return ferrosql.duckdb.connect(config=config, storage_options=store.options | changes)


def authorizations(store):
    found = {request.headers.get("authorization") for request in store.proxy.log}
    store.proxy.reset()
    return found


@on("s3", "azure")
def test_storage_options_belong_to_one_database(store, url):
    connection, other = with_options(store), connect()
    assert read(connection, url) == read(connection.cursor(), url) == IMAGES
    with pytest.raises(duckdb.Error, match="no credentials were found"):
        read(other, url)
    ferrosql.duckdb.load(other, storage_options=store.options)
    assert read(other, url) == IMAGES


def test_new_credentials_also_serve_an_index_that_is_known(store, url, open_store):
    connection, elsewhere = with_options(store), open_store("open s3")
    fetch(connection, f"SELECT count(*) FROM {quoted(url)}")
    ferrosql.duckdb.load(connection, storage_options=store.options | {"endpoint": elsewhere.proxy.url})
    store.proxy.reset()
    assert read(connection, url) == IMAGES
    assert store.proxy.log == []


def test_an_unknown_option_is_refused_at_once():
    with pytest.raises(fs.ArgumentError, match="no key 'acess_key'"):
        ferrosql.duckdb.connect(storage_options={"acess_key": "x"})


@pytest.mark.parametrize(("kind", "scheme"), [("s3", "s3"), ("r2", "s3"), ("gcs", "gs")])
def test_a_secret_with_keys(store, url, create_secret, kind, scheme):
    url, connection = url.replace("s3", scheme, 1), connect()
    create_secret(connection, kind, url, **keys(store))
    assert read(connection, url) == IMAGES


@on("azure")
def test_an_azure_secret(store, url, create_secret):
    connection = connect()
    create_secret(connection, "azure", "az://", connection_string=store.environment["AZURE_STORAGE_CONNECTION_STRING"])
    assert read(connection, url) == IMAGES


@on("hf")
def test_a_hub_secret(store, url, create_secret):
    connection = connect()
    with pytest.raises(duckdb.Error, match="no credentials were found"):
        read(connection, url)
    create_secret(connection, "huggingface", "hf://", token=hub.TOKEN)
    assert read(connection, url) == IMAGES


def test_the_longest_scope_wins_over_other_secrets_and_the_options(store, url, create_secret):
    connection, other = with_options(store, secret_access_key="wrong"), store.upload("data", "other")
    create_secret(connection, "s3", "s3://", **keys(store, "wrong too"))
    create_secret(connection, "s3", f"{url}/", key_id=KEY_ID, secret=SECRET_KEY)
    assert read(connection, url) == IMAGES
    with pytest.raises(duckdb.Error, match="403"):
        read(connection, other)


def test_a_secret_without_keys_does_not_get_those_of_the_environment(store, create_secret):
    url, connection = publish(store, ROWS), connect()
    create_secret(connection, "s3", url, endpoint=keys(store)["endpoint"], use_ssl="false")
    with pytest.raises(duckdb.Error, match="403"):
        read(connection, url)
    assert authorizations(store) == {None}


@on("http")
@pytest.mark.parametrize("how", ["BEARER_TOKEN '{}'", "EXTRA_HTTP_HEADERS MAP {{'Authorization': 'Bearer {}'}}"])
def test_a_secret_counts_from_its_creation_until_it_is_dropped(store, url, how):
    connection, token = connect(), TOKEN.replace(";", "")
    fetch(connection, f"CREATE SECRET near (TYPE http, SCOPE {quoted(store.proxy.url[:-1])}, BEARER_TOKEN 'other')")
    for change, expected in (
        ("SELECT 1", None),
        (f"CREATE SECRET web (TYPE http, SCOPE {quoted(store.proxy.url)}, {how.format(token)})", f"Bearer {token}"),
        ("DROP SECRET web", None),
    ):
        fetch(connection, change)
        assert fetch(connection.cursor(), f"SELECT count(*) FROM ferroload_versions({quoted(url)})") == [(1,)]
        assert authorizations(store) == {expected}


@on("http")
def test_a_secret_that_cannot_be_used_says_why(store, url, monkeypatch):
    connection = connect()
    fetch(connection, "CREATE SECRET web (TYPE http, EXTRA_HTTP_HEADERS MAP {'X-Key': 'hush'})")
    with pytest.raises(duckdb.Error, match=r"'web' covers this URL.*BEARER_TOKEN") as caught:
        read(connection, url)
    assert "hush" not in everything_shown(caught.value)
    assert store.proxy.log == []


@on("http")
def test_secrets_stay_hidden_by_default_and_the_error_says_what_to_do(store, url):
    connection = duck.connect()
    assert fetch(connection, "SELECT current_setting('allow_unredacted_secrets')") == [(False,)]
    fetch(connection, f"CREATE SECRET web (TYPE http, SCOPE {quoted(url)}, BEARER_TOKEN {quoted(TOKEN)})")
    if "redacted" not in fetch(connection, "SELECT secret_string FROM duckdb_secrets()")[0][0]:
        pytest.skip("this release does not hide the token")
    with pytest.raises(duckdb.Error, match=r"'web' covers this URL.*allow_unredacted_secrets"):
        read(connection, url)
    assert read(connection, store.upload("data", "other")) == IMAGES


@on("http")
def test_other_hosts_hand_their_secrets_over(store, url):
    connection = duckdb.connect(config=OFFLINE | {"allow_unsigned_extensions": True, "allow_unredacted_secrets": True})
    fetch(connection, f"LOAD {quoted(ferrosql.duckdb.extension_path())}")
    fetch(connection, f"CREATE SECRET (TYPE http, BEARER_TOKEN {quoted(TOKEN)})")
    store.proxy.inject(403)
    with pytest.raises(duckdb.Error, match=r"ferroload_use_secrets\(\)"):
        read(connection, url)
    assert authorizations(store) == {None}
    assert fetch(connection, "FROM ferroload_use_secrets()") == [(1,)]
    assert read(connection, url) == IMAGES
    assert authorizations(store) == {f"Bearer {TOKEN}"}


def test_a_sandbox_keeps_its_credentials_to_itself(store, url):
    limits = {"enable_external_access": False, "allowed_directories": [url]}
    connection = ferrosql.duckdb.connect(config=OFFLINE | limits, storage_options=store.options)
    for text in ("ferrosql_set_storage([], [], 'elsewhere', 1, NULL)", "ferrosql_note_secrets([], NULL)"):
        with pytest.raises(duckdb.Error, match="enable_external_access is off"):
            fetch(connection, f"SELECT {text}")
    assert fetch(connection, "SELECT current_setting('allow_unredacted_secrets')") == [(False,)]
    assert read(connection, url) == IMAGES


@pytest.mark.parametrize("source", ["options", "secret"])
def test_no_secret_shows(store, url, create_secret, source):
    connection = with_options(store) if source == "options" else connect()
    if source == "secret":
        create_secret(connection, "s3", url, **keys(store))
    shown = [
        expansion(connection, url),
        fetch(connection, f"EXPLAIN ANALYZE FROM {quoted(url)}"),
        fetch(connection, f"FROM read_ferroload({quoted(url)}, refs => true)"),
        fetch(connection, "FROM duckdb_settings()"),
    ]
    for target in (r"\.tar", "manifest"):
        store.proxy.inject(403, target=target)
        with pytest.raises(duckdb.Error, match=url) as caught:
            read(connection, url)
        shown.append(everything_shown(caught.value))
    assert not any(secret in str(shown) for secret in (SECRET_KEY, "Signature="))


@on("http")
def test_a_signed_url_shows_nowhere_and_its_references_can_be_read(store, url):
    connection, signed = connect(), f"{url}?sig=dummy.Signature"
    references = to_arrow(connection, f"FROM read_ferroload({quoted(signed)}, refs => true)")
    assert read(connection, signed) == IMAGES
    assert "dummy" not in f"{references} {expansion(connection, signed)}"
    assert next(iter(fs.Loader(references, 4, output="numpy")))["image"] == IMAGES
    assert all(request.target.endswith("sig=dummy.Signature") for request in store.proxy.log)


def test_references_from_duckdb_bring_their_credentials(store, url, create_secret):
    connection = connect()
    create_secret(connection, "s3", url, **keys(store))
    references = to_arrow(connection, f"FROM read_ferroload({quoted(url)}, refs => true)")
    assert next(iter(fs.Loader(references, 4, output="numpy")))["image"] == IMAGES
    fs.write(references, "copy")
    assert images("copy") == IMAGES


def test_references_to_duckdb_bring_the_newest_credentials(store, url, open_store):
    connection, elsewhere = connect(), open_store("open s3")
    read(with_options(store), url)
    elsewhere_options = store.options | {"endpoint": elsewhere.proxy.url}
    query = fs.Session(storage_options=elsewhere_options).sql(f"FROM read_ferroload({quoted(url)}, refs => true)")
    connection.register("saved", query.to_arrow())
    store.proxy.reset()
    assert fetch(connection, "SELECT ferroload_read(image) FROM saved") == [(image,) for image in IMAGES]
    assert store.proxy.log == []


@needs_v2_api
def test_copy_takes_a_secret_for_each_side(store, url, create_secret):
    connection = connect()
    for scope in (url, store.url("copy")):
        create_secret(connection, "s3", scope, **keys(store))
    copy(connection, f"FROM read_ferroload({quoted(url)}, refs => true)", store.url("copy"))
    assert read(connection, store.url("copy")) == IMAGES


def test_asking_for_secrets_keeps_no_connection_alive(store):
    connection, url = connect(), publish(store, ROWS)
    closed = connection.cursor()
    ferrosql.duckdb.load(closed)
    closed.close()
    assert read(connection, url) == IMAGES
    alive = weakref.ref(connection)
    del connection
    gc.collect()
    assert alive() is None
