"""`ferrosql view` in a process of its own, and small media for it to show."""

import http.client
import io
import json
import subprocess
import sys
import wave
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from PIL import Image

from support import recordings
from support.processes import PATIENCE_SECONDS

# Text that would do harm, or be changed, if it were taken for HTML, SQL, Python or a formula.
HOSTILE = [
    "<img src=x onerror=\"document.title='hacked'\">",
    "</td></table><script>document.title='hacked'</script>",
    "it's'; DROP TABLE data; --",
    '"""); raise SystemExit(3) #',
    "back\\slash\\",
    "two\nlines\r\nand ? $1 $x$ {0} é 猫",
    "NULL",
    "",
]


def colour(number):
    """An image that tells its number."""
    buffer = io.BytesIO()
    Image.new("RGB", (600, 400), (number * 20 % 256, 90, 160)).save(buffer, "PNG")
    return buffer.getvalue()


def number_of(image):
    return round(Image.open(io.BytesIO(image)).convert("RGB").getpixel((3, 3))[0] / 20)


def tone(seconds, rate=8000):
    buffer, time = io.BytesIO(), np.arange(int(seconds * rate)) / rate
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((20000 * time / seconds * np.sin(2800 * time)).astype("<i2").tobytes())
    return buffer.getvalue()


def film(seconds):
    """In a codec that every build of Chromium has."""
    return recordings.film(25 * seconds, "webm", "libvpx", size=(64, 48))


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Viewer:
    def __init__(self, process):
        self.process, self.url = process, json.loads(process.stdout.readline())["url"]
        self.port, self.prefix = urlsplit(self.url).port, urlsplit(self.url).path

    def send(self, path, body=None, headers=None, method=None):
        """Returns the open connection. A path without a leading slash gets the token."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        path = path if path.startswith("/") else self.prefix + path
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        return connection

    def request(self, *args, **options):
        with closing(self.send(*args, **options)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def attempt(self, sql, picks=None):
        return self.request("api/run", json.dumps({"sql": sql, "picks": picks or {}}))

    def run(self, sql="FROM data", picks=None):
        answer = self.attempt(sql, picks)
        assert answer.status == 200, (sql, answer.json)
        return answer.json

    def fetch(self, result, what, headers=None, **options):
        return self.request(f"api/{result['id']}/{what}?{urlencode(options)}", headers=headers)

    def get(self, result, what, **options):
        answer = self.fetch(result, what, **options)
        assert answer.status == 200, answer.json
        return answer.json

    def rows(self, sql="FROM data", picks=None):
        return self.get(self.run(sql, picks), "rows", start=0, count=1000)

    def engine(self):
        [child] = psutil.Process(self.process.pid).children()
        return child


@contextmanager
def viewing(dataset, *options):
    command = [sys.executable, "-m", "ferrosql", "view", str(dataset), "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Viewer(process)
        finally:
            process.terminate()
        errors = process.stderr.read()
        assert "Traceback" not in errors, errors
