"""The first pass over WebDataset tars, on a cluster."""

from __future__ import annotations

from ferrosql import _native
from ferrosql._origin import Settings
from ferrosql.ray._cluster import Reach, Workers, each

_MOST_TARS_PER_TASK = 16


def survey_tars(settings: Settings, tars: list[bytes], raw: list[str]) -> list[bytes]:
    step = min(-(-len(tars) // Workers().sizing()[0]), _MOST_TARS_PER_TASK)
    shares = [(tars[start : start + step], raw) for start in range(0, len(tars), step)]
    return list(each(_survey_tars, Reach(settings), shares, cpus=1))


def _survey_tars(session: _native.Session, share: tuple[list[bytes], list[str]]) -> bytes:
    return _native.survey_tars(session, *share)
