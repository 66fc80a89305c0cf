"""Where credentials come from, and which win."""

import json
from pathlib import Path

import pytest

import ferrosql as fs
from support import hub, servers
from support.datasets import blob
from support.remote import epoch, images, loader, publish
from support.servers import ACCOUNT, ACCOUNT_KEY, KEY_ID, SECRET_KEY
from support.stores import CLOUDS, on
from support.writing import raises, samples, table

IMAGES = [blob(0), blob(1)]
RIGHT = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET_KEY}\n"
WRONG = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = wrong\n"


@pytest.fixture
def url(store, no_cache):
    return publish(store, table(samples(0, 2)))


@pytest.fixture
def environment(store, monkeypatch, tmp_path):
    """A function that puts its arguments in place of the variables that lead to the store."""
    monkeypatch.setenv("HOME", str(tmp_path))
    names = set(store.environment)

    def replace(**variables):
        for name in names:
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        names.update(variables)

    return replace


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path).resolve()


def with_options(**options):
    return fs.Session(storage_options=options)


@on(*CLOUDS)
def test_storage_options_reach_every_call(store, url, environment):
    # The environment leads to the same server, but is refused there.
    spoilt = {name: value.replace(SECRET_KEY, "wrong") for name, value in store.environment.items()}
    environment(**{name: value.replace(ACCOUNT_KEY, "d3Jvbmc=") for name, value in spoilt.items()})
    session = with_options(**store.options)
    assert images(url, session) == epoch(loader(url, session=session))[0]["image"] == IMAGES
    assert fs.write(table(samples(2, 3)), url, mode="append", session=session) == 2
    assert fs.add_layer(url, "ones", lambda b: {"one": [1] * len(b["image"])}, output="numpy", session=session) == 3
    assert fs.delete(url, "label = 0", session=session) == 4
    assert fs.drop_layer(url, "ones", session=session) == 5
    assert fs.restore(url, 1, session=session) == 6
    assert fs.tag(url, "best", session=session) == 6
    fs.untag(url, "best", session=session)
    assert fs.diff(url, 1, 2, session=session).rows_added == 1
    assert fs.verify(url, session=session) == fs.vacuum(url, session=session).files == []
    assert fs.sync(url, store.url("copy"), session=session).version == 6
    assert fs.write(session.sql("FROM 'data'"), store.url("by the query's session")) == 1


@on("s3", "azure")
def test_sessions_do_not_lend_each_other_their_credentials(store, url):
    key = "secret_access_key" if "secret_access_key" in store.options else "account_key"
    right, wrong = with_options(**store.options), with_options(**store.options | {key: "d3Jvbmc="})
    for _ in range(2):
        assert images(url, right) == IMAGES
        with raises(fs.AccessError, url):
            images(url, wrong)


def test_the_default_session_follows_the_environment(url, monkeypatch):
    assert images(url) == IMAGES
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with raises(fs.AccessError, url):
        images(url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert images(url) == IMAGES


def test_a_session_token_and_a_role_that_may_only_read(store, url, s3_server, environment):
    key_id, secret, token = servers.temporary_reader(s3_server)
    keys = {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": token}
    environment(AWS_ENDPOINT_URL=store.proxy.url, **keys)
    assert images(url) == IMAGES
    with raises(fs.AccessError, url):
        fs.write(table(samples(2, 3)), url, mode="append")
    # The token belongs to the keys of the environment, and would spoil others.
    assert fs.write(table(samples(2, 3)), url, mode="append", session=with_options(**store.options)) == 2


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({".aws/credentials": f"[default]\n{RIGHT}"}, {}),
        ({".aws/credentials": f"# A comment\n[default]\n{WRONG}\n[work]\n{RIGHT}"}, {"AWS_PROFILE": "work"}),
        ({".aws/config": f"[default]\n{WRONG}[profile work]\n{RIGHT}"}, {"AWS_PROFILE": "work"}),
        ({".aws/credentials": f"[default]\n{RIGHT}", ".aws/config": f"[default]\n{WRONG}"}, {}),
        ({"k": f"[default]\n{RIGHT}", ".aws/credentials": f"[default]\n{WRONG}"}, {"AWS_SHARED_CREDENTIALS_FILE": "k"}),
        ({"c": f"[default]\n{RIGHT}", ".aws/config": f"[default]\n{WRONG}"}, {"AWS_CONFIG_FILE": "c"}),
        (
            {".aws/credentials": f"[default]\n{WRONG}"},
            {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY},
        ),
    ],
    ids=["default", "profile", "config", "credentials over config", "moved", "config moved", "variables over files"],
)
def test_aws_files(store, url, environment, files, variables):
    for path, text in files.items():
        save(path, text)
    environment(AWS_ENDPOINT_URL=store.proxy.url, **variables)
    assert images(url) == IMAGES


def test_the_option_profile_wins_over_the_environment_and_gives_the_region(store, url, environment):
    save(".aws/credentials", f"[home]\n{WRONG}[work]\n{RIGHT}")
    save(".aws/config", "[profile work]\nregion = eu-north-1\n")
    environment(AWS_ENDPOINT_URL=store.proxy.url, AWS_PROFILE="home", AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b")
    assert images(url, with_options(profile="work")) == IMAGES
    assert all("/eu-north-1/" in request.headers["authorization"] for request in store.proxy.log)
    with raises(fs.Error, "holiday"):
        images(url, with_options(profile="holiday"))


@on("azure")
def test_azure_sources_and_url_forms(store, url, environment):
    connection, endpoint = store.environment["AZURE_STORAGE_CONNECTION_STRING"], store.options["endpoint"]
    environment(
        AZURE_STORAGE_ACCOUNT_NAME=ACCOUNT, AZURE_STORAGE_ACCOUNT_KEY=ACCOUNT_KEY, AZURE_STORAGE_ENDPOINT=endpoint
    )
    for scheme in ("az", "abfs", "abfss"):
        assert images(url.replace("az", scheme, 1)) == IMAGES
    environment(AZURE_STORAGE_ENDPOINT=endpoint)
    assert images(url, with_options(connection_string=connection)) == IMAGES


@on("gcs")
@pytest.mark.parametrize("name", ["GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY"])
def test_a_google_service_account(store, url, environment, name):
    fields = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    key = json.dumps(fields | {"gcs_base_url": store.proxy.url})
    environment(**store.environment, **{name: key if name.endswith("KEY") else save("key.json", key)})
    assert images(url) == IMAGES


@on("public s3", "public azure")
def test_a_public_bucket_needs_no_credentials(store, url, environment):
    place = {name: value for name, value in store.options.items() if name in ("endpoint", "account_name")}
    assert images(url, with_options(**place, anonymous=True)) == IMAGES
    environment()
    assert images(url, with_options(**place)) == IMAGES
    with raises(fs.AccessError, url):
        fs.write(table(samples(2, 3)), url, mode="append", session=with_options(**place))
    assert not any("authorization" in request.headers for request in store.proxy.log)


def test_a_private_bucket_does(store, url, environment):
    environment(AWS_ENDPOINT_URL=store.proxy.url)
    with raises(fs.AccessError, url):
        images(url)


@on("hf")
def test_the_hub_gets_the_token_and_the_host_of_its_files_does_not(store, url, environment):
    assert images(url) == IMAGES
    assert store.proxy.log
    assert not any(hub.TOKEN in str(request.headers) for request in store.proxy.log)
    environment(HF_ENDPOINT=store.hub.url)
    with raises(fs.AccessError, url):
        images(url)
    store.hub.token = None
    assert images(url) == IMAGES


@on("hf")
def test_revisions_on_the_hub(store, url):
    store.hub.revisions = ["v1.0", "refs/pr/7"]
    for revision in ("v1.0", "refs%2Fpr%2F7"):
        assert images(url.replace("/name/", f"/name@{revision}/")) == IMAGES
    with raises(fs.NotFoundError, url):
        images(url)


@on("http")
def test_a_web_server_gets_no_cloud_credentials(store, url, open_store):
    open_store("s3"), open_store("hf")
    assert images(url) == IMAGES
    assert not any("authorization" in request.headers for request in store.proxy.log)


@pytest.mark.parametrize(
    "options",
    [{"acces_key_id": "x"}, {"stall_seconds": "soon"}, {"retry_seconds": -1}, {"anonymous": "perhaps"}],
    ids=str,
)
def test_a_bad_option_is_named(url, options):
    with raises(fs.ArgumentError, *options):
        images(url, with_options(**options))
