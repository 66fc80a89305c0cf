"""An empty place in each kind of store. ferrosql reaches it through a proxy, and the test directly, by obstore."""

import itertools
import os
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest
from obstore.store import AzureStore, LocalStore, S3Store

from support import hub
from support.proxy import Proxy
from support.servers import ACCOUNT, ACCOUNT_KEY, KEY_ID, OPEN, PRIVATE, SECRET_KEY

CLOUDS = ("s3", "azure", "gcs")
READ_ONLY = ("http", "hf")
WRITABLE = ("local", *CLOUDS)
REMOTE = (*CLOUDS, *READ_ONLY)
ALL = ("local", *REMOTE)


def on(*kinds):
    """Runs a test once with each of these kinds as its `store`."""
    return pytest.mark.parametrize("store", kinds, indirect=True)


class _Store:
    """`environment` and `options` each hold all that ferrosql needs to reach it. Paths are inside the place."""

    proxy = None
    can_list = True

    def url(self, name="data"):
        return f"{self._base}/{name}"

    def close(self):
        if self.proxy:
            self.proxy.close()

    def get(self, path):
        return bytes(self._client.get(path).bytes())

    def put(self, path, content):
        self._client.put(path, content, use_multipart=False)

    def delete(self, path):
        self._client.delete(path)

    def files(self, name="data"):
        """The size of each file, by its path inside the dataset."""
        return {entry["path"].removeprefix(f"{name}/"): entry["size"] for entry in self._client.list(name).collect()}

    def contents(self, name="data"):
        return {path: self.get(f"{name}/{path}") for path in self.files(name)}

    def shards(self, name="data"):
        return sorted(f"{name}/{path}" for path in self.files(name) if path.endswith(".tar"))

    def upload(self, folder="data", name="data"):
        """Copies a local dataset as any other tool would, and returns its URL."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return self.url(name)

    def download(self, name="data"):
        folder = Path(tempfile.mkdtemp(dir="."))
        for path, content in self.contents(name).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder


class Local(_Store):
    def __init__(self, _):
        self._base = os.path.abspath(tempfile.mkdtemp(prefix="store", dir="."))
        self._client = LocalStore(self._base)
        self.environment, self.options = {}, {}


class S3(_Store):
    def __init__(self, server, bucket=PRIVATE):
        self._connect(server, "s3", bucket, Proxy(server.port))
        self.options = {"endpoint": self.proxy.url, "access_key_id": KEY_ID, "secret_access_key": SECRET_KEY}
        self.environment = {
            "AWS_ENDPOINT_URL": self.proxy.url,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }
        if bucket == OPEN:
            self.options, self.environment = {"endpoint": self.proxy.url}, {"AWS_ENDPOINT_URL": self.proxy.url}

    def _connect(self, server, scheme, bucket, proxy):
        prefix = uuid.uuid4().hex
        self._base, self.proxy = f"{scheme}://{bucket}/{prefix}", proxy
        keys = {"access_key_id": KEY_ID, "secret_access_key": SECRET_KEY, "region": "us-east-1"}
        self._client = S3Store(bucket, prefix=prefix, endpoint=server.url, client_options={"allow_http": True}, **keys)


def _google_to_s3(headers):
    headers.pop("authorization", None)
    if headers.pop("x-goog-if-generation-match", None) == "0":
        headers["if-none-match"] = "*"
    return headers


class Gcs(S3):
    """The S3 server stands in, because Google's XML API is S3's but for credentials and conditions.

    So ferrosql's GCS client is run in full, but not against Google's own answers, OAuth or generation numbers.
    """

    def __init__(self, server):
        self._connect(server, "gs", OPEN, Proxy(server.port, _google_to_s3))
        self.options = {"base_url": self.proxy.url, "anonymous": True}
        self.environment = {"STORAGE_EMULATOR_HOST": self.proxy.url}


class Azure(_Store):
    def __init__(self, server, container=PRIVATE):
        prefix = uuid.uuid4().hex
        self._base, self.proxy = f"az://{container}/{prefix}", Proxy(server.port)
        keys = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}
        self._client = AzureStore(
            container, prefix=prefix, endpoint=f"{server.url}/{ACCOUNT}", client_options={"allow_http": True}, **keys
        )
        endpoint = f"{self.proxy.url}/{ACCOUNT}"
        self.options = keys | {"endpoint": endpoint}
        fields = (
            f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint={endpoint};"
        )
        self.environment = {"AZURE_STORAGE_CONNECTION_STRING": fields}


class Http(_Store):
    can_list = False

    def __init__(self, server):
        self._folder = Path(tempfile.mkdtemp(dir=server.folder))
        self._client, self.proxy = LocalStore(self._folder), Proxy(server.port)
        self._base = f"{self.proxy.url}/{self._folder.name}"
        self._clock = itertools.count(int(time.time()) - 86_400)
        self.environment, self.options = {}, {}

    def url(self, name="data"):
        return super().url(quote(name))

    def put(self, path, content):
        super().put(path, content)
        # nginx makes its ETag of the size and of the time in whole seconds.
        os.utime(self._folder / path, (next(self._clock),) * 2)

    def close(self):
        super().close()
        shutil.rmtree(self._folder)


class HuggingFace(Http):
    url = _Store.url

    def __init__(self, server):
        super().__init__(server)
        self.hub = hub.Hub(self._folder, self._base)
        self._base = "hf://datasets/owner/name"
        self.environment = {"HF_ENDPOINT": self.hub.url, "HF_TOKEN": hub.TOKEN}

    def close(self):
        super().close()
        self.hub.close()


# With the fixture that gives each its server.
KINDS = {
    "local": (Local, None),
    "s3": (S3, "s3_server"),
    "public s3": (lambda server: S3(server, "public"), "s3_server"),
    "open s3": (lambda server: S3(server, OPEN), "s3_server"),
    "gcs": (Gcs, "s3_server"),
    "azure": (Azure, "azure_server"),
    "public azure": (lambda server: Azure(server, "public"), "azure_server"),
    "http": (Http, "http_server"),
    "hf": (HuggingFace, "http_server"),
}
