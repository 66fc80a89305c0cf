"""Making links, and putting their sources at risk."""

from datetime import timedelta

import ferrosql as fs
from support.queries import measure
from support.writing import (
    age,
    copies,
    history,
    samples,
    table,
)


def link(source, root="subset", **options):
    """Also shows that no blob was read or stored."""
    stored = copies(b"image:"), copies(b"mask:")
    with measure() as io:
        version = fs.write(source, root, link=True, **options)
    assert io.blobs == 0
    assert (copies(b"image:"), copies(b"mask:")) == stored
    return version


def pins(root="data"):
    """The versions that a link has tagged."""
    tags = zip(history(root=root), history("tags", root), strict=True)
    return [version for version, names in tags if any(name.startswith("link-") for name in names)]


def purge(root):
    """Leaves of a dataset only what its tags keep."""
    fs.write(table(samples(90, 91)), root, mode="overwrite")
    age(root)
    fs.vacuum(root, delete=True, keep_versions=1, older_than=timedelta(0))
