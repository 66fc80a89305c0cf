"""Real servers on loopback, with dummy credentials. `install_servers` in scripts/setup installs them."""

import base64
import getpass
import hmac
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from email.utils import formatdate
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from support.processes import PATIENCE_SECONDS

CACHE = Path(os.environ.get("FERROSQL_CACHE") or Path.home() / ".cache/ferrosql").resolve()
_INSTALLED = CACHE / "servers"

# Without credentials, the first bucket is closed, the second can be read, and the third written too.
PRIVATE, PUBLIC, OPEN = "private", "public", "open"
KEY_ID, SECRET_KEY = "AKIDWRITER", "dummy-secret-of-the-writer"
ACCOUNT, ACCOUNT_KEY = "testaccount", base64.b64encode(b"a dummy key for the test account.").decode()
_READING = ["s3:GetObject", "s3:ListBucket"]


class Server(NamedTuple):
    port: int
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _program(path):
    if not (_INSTALLED / path).exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(
            f"{Path(path).name} is not installed: run scripts/test, which needs micromamba and npm to fetch servers"
        )
    return _INSTALLED / path


@contextmanager
def _running(command, folder, prepare, env=None):
    """Runs a server, and calls `prepare` until the server is ready for it."""
    log = Path(folder, "log")
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | (env or {}), stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                prepare()
                break
            except OSError as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"{command[0]} did not start: {error}\n{log.read_text()[-3000:]}")
                time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _send(method, url, data=None, headers=None):
    with urlopen(Request(url, data, headers or {}, method=method), timeout=PATIENCE_SECONDS) as response:
        return response.read()


def _send_signed(server, method, path, query="", body=b"", service="s3", headers=None):
    """Sends a request with AWS's signature, version 4."""
    moment, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), sha256(body).hexdigest()
    signed = {"host": f"127.0.0.1:{server.port}", "x-amz-content-sha256": digest, "x-amz-date": moment}
    lines = [method, path, query, *(f"{name}:{value}" for name, value in signed.items()), "", ";".join(signed), digest]
    scope = f"{moment[:8]}/us-east-1/{service}/aws4_request"
    text = "\n".join(["AWS4-HMAC-SHA256", moment, scope, sha256("\n".join(lines).encode()).hexdigest()])
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    proof = f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, SignedHeaders={';'.join(signed)}, Signature={key.hex()}"
    return _send(method, f"{server.url}{path}?{query}", body, signed | {"Authorization": proof} | (headers or {}))


def _policy(bucket, actions, **fields):
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources} | fields
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def temporary_reader(server):
    """The key id, secret key and session token of a role that can read the private bucket, and not write it."""
    form = {"Action": "AssumeRole", "Version": "2011-06-15", "Policy": _policy(PRIVATE, _READING)}
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = _send_signed(server, "POST", "/", body=urlencode(form).encode(), service="sts", headers=headers).decode()
    return [re.search(f"<{name}>(.+?)<", answer)[1] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]


@contextmanager
def minio():
    """An S3 server that checks signatures and honours `If-None-Match`."""
    program = _program("conda/bin/minio")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(*free_ports(1), Path(folder))
        settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET_KEY, "MINIO_API_ODIRECT": "off"}
        settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
        command = [program, "server", "--quiet", "--certs-dir=certs", f"--address=127.0.0.1:{server.port}", "drive"]
        with _running(command, folder, lambda: _send_signed(server, "PUT", f"/{PRIVATE}"), settings):
            for bucket, actions in ((PUBLIC, _READING), (OPEN, ["s3:*"])):
                _send_signed(server, "PUT", f"/{bucket}")
                policy = _policy(bucket, actions, Principal={"AWS": ["*"]})
                _send_signed(server, "PUT", f"/{bucket}", "policy=", policy.encode())
            yield server


def _create_container(server, name, headers):
    headers = headers | {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    lines = ["PUT", *[""] * 11, *(f"{key}:{value}" for key, value in sorted(headers.items()))]
    signed = "\n".join([*lines, f"/{ACCOUNT}/{ACCOUNT}/{name}", "restype:container"])
    signature = base64.b64encode(hmac.digest(base64.b64decode(ACCOUNT_KEY), signed.encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
    _send("PUT", f"{server.url}/{ACCOUNT}/{name}?restype=container", headers=headers)


@contextmanager
def azurite():
    program = _program("azurite/node_modules/.bin/azurite-blob")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(*free_ports(1), Path(folder))

        def prepare():
            _create_container(server, PRIVATE, {})
            _create_container(server, PUBLIC, {"x-ms-blob-public-access": "container"})

        options = ["--silent", "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
        command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(server.port), *options]
        with _running(command, folder, prepare, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}):
            yield server


@contextmanager
def nginx():
    """Serves the files in its `folder`, with ranges and ETags."""
    program = _program("conda/bin/nginx")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(*free_ports(1), Path(folder, "files"))
        server.folder.mkdir()
        (server.folder / "ready").touch()
        scratch = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(folder, "nginx.conf").write_text(
            f"daemon off; master_process off; user {getpass.getuser()}; pid pid; events {{ worker_connections 1000; }}"
            f"http {{ access_log off; {scratch} server {{ listen 127.0.0.1:{server.port}; root files; }} }}"
        )
        command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with _running(command, folder, lambda: _send("GET", f"{server.url}/ready")):
            yield server
