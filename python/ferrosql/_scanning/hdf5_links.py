"""Finding the datasets of an HDF5 file, without letting it lead to any other file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ferrosql.errors import AccessError, CorruptError, NotFoundError

_MOST_LINKS = 16
_ADVICE = "pass that file's own path, or name the datasets that are wanted in columns"


def resolve(h5py: Any, start: Any, path: str) -> Any:
    """The group or dataset at `path`. Soft links are followed here, because HDF5 would follow one out of the file."""
    found, links, parts = start, 0, _parts(path)
    while parts:
        part = parts.pop()
        if part == "/":
            found = start.file
            continue
        link = found.get(part, getlink=True) if isinstance(found, h5py.Group) else None
        if link is None:
            raise NotFoundError(f"it has no '{path}'")
        if isinstance(link, h5py.HardLink):
            found = found[part]
        elif not isinstance(link, h5py.SoftLink):
            raise AccessError(f"'{path}' is a link to another file, which is not followed; {_ADVICE}")
        elif (links := links + 1) > _MOST_LINKS:
            raise CorruptError(f"'{path}' leads through more than {_MOST_LINKS} links")
        else:
            parts += _parts(link.path)
    if isinstance(found, h5py.Dataset) and (found.is_virtual or found.external):
        raise AccessError(f"'{path}' takes its values from other files, which are not read; {_ADVICE}")
    return found


def _parts(path: str) -> list[str]:
    """The last comes first."""
    return [part for part in reversed(path.split("/")) if part not in ("", ".")] + ["/"] * path.startswith("/")


def datasets(h5py: Any, top: Any) -> Iterator[tuple[str, Any]]:
    """Those below `top`, by their paths from there. A group that several links lead to is visited once."""
    seen, groups = {top.id}, [("", top)]
    for prefix, group in groups:
        for name in group:
            if not isinstance(name, str):
                raise CorruptError(f"the name {name!r} is no UTF-8")
            try:
                member = resolve(h5py, group, name)
            except NotFoundError:  # A link that leads nowhere holds no rows.
                continue
            if isinstance(member, h5py.Dataset):
                yield prefix + name, member
            elif isinstance(member, h5py.Group) and member.id not in seen:
                seen.add(member.id)
                groups.append((f"{prefix}{name}/", member))
