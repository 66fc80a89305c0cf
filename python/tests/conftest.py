import gc
import os
import re
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import servers, stores  # noqa: E402

# Ray contacts outside addresses, so these run only under scripts/loopback-only, as test_ray.py has them do.
collect_ignore = [] if os.environ.get("FERROSQL_LOOPBACK_ONLY") else ["on_ray"]

# A run that is started in the background ignores Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A DuckDB connection that an earlier test left for the collector would crash a forked child that collected it.
os.register_at_fork(after_in_child=gc.freeze)

_STORE_SETTINGS = re.compile(
    "(AWS|GOOGLE|CLOUDSDK|GCE|STORAGE_EMULATOR|AZURE|AZURITE|IDENTITY|MSI|HF|HUGGING_FACE|FERROSQL_CACHE)_"
)


@pytest.fixture(scope="session", autouse=True)
def _without_the_developers_settings(tmp_path_factory):
    """No test may see real credentials, go through a proxy, or ask a cloud's metadata service."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if _STORE_SETTINGS.match(name) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.delenv("XDG_CACHE_HOME", raising=False)
        patch.delenv("XDG_CONFIG_HOME", raising=False)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    """Lets a test write `FROM 'data'`, and shows up anything that is cached by a relative path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FERROSQL_ALLOW_ROOTS", raising=False)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """Each test's own disk cache. It lies beside the test's folder, in which some tests count every file."""
    folder = tmp_path.with_name(f"{tmp_path.name}.cache")
    monkeypatch.setenv("FERROSQL_CACHE_DIR", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def no_cache(monkeypatch):
    monkeypatch.setenv("FERROSQL_CACHE_SIZE", "0")


@pytest.fixture(scope="session")
def sample_files():
    """A folder of real images, which their licences keep out of the repository."""
    folder = os.environ.get("FERROSQL_TEST_DATA")
    if not folder:
        pytest.skip("FERROSQL_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def s3_server():
    with servers.minio() as server:
        yield server


@pytest.fixture(scope="session")
def azure_server():
    with servers.azurite() as server:
        yield server


@pytest.fixture(scope="session")
def http_server():
    with servers.nginx() as server:
        yield server


@pytest.fixture
def open_store(request, monkeypatch):
    """A function that gives an empty place in a kind of store, and points the environment at it."""
    with ExitStack() as stack:

        def open_store(kind):
            make, fixture = stores.KINDS[kind]
            store = make(fixture and request.getfixturevalue(fixture))
            stack.callback(store.close)
            for name, value in store.environment.items():
                monkeypatch.setenv(name, value)
            return store

        yield open_store


@pytest.fixture
def store(request, open_store):
    """S3, unless the test is marked with `stores.on(...)`."""
    return open_store(getattr(request, "param", "s3"))
