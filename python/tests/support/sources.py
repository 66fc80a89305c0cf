"""Made-up folders and tars to import."""

import gzip
import io
import tarfile
from pathlib import Path

from support.pictures import encode, photo

JPEG = encode(photo(8, 8))


def content(name):
    """A valid image that no other file equals."""
    return JPEG + name.encode()


def put(name, data, root="photos"):
    path = Path(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def make(*names, root="photos"):
    for name in names:
        put(name, content(name), root)


def tar_bytes(members, format=tarfile.PAX_FORMAT):
    """A member is a name, whose bytes are `content(name)`, or a name with its text or bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as tar:
        for member in members:
            name, data = (member, content(member)) if isinstance(member, str) else member
            data = data.encode() if isinstance(data, str) else data
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def make_tar(path, members, format=tarfile.PAX_FORMAT, compressed=False):
    data = tar_bytes(members, format)
    return put(path, gzip.compress(data, 1) if compressed else data, root=".")
