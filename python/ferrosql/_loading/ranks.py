"""A loader's rank, and the check that all ranks mean the same rows."""

from __future__ import annotations

import collections
import json
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ferrosql._checks import whole_number
from ferrosql._loading import host
from ferrosql.errors import ArgumentError

# A rank that comes later still compares itself with those before it, so nobody has to wait for long.
_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.01

_loaders_made: collections.Counter[str] = collections.Counter()


class Ranks(NamedTuple):
    rank: int = 0
    world_size: int = 1
    sharing_cores: int = 1


def given_ranks(rank: int | None, world_size: int | None) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size != 1):
        raise ArgumentError("give both rank and world_size, or neither")
    world_size = whole_number("world_size", world_size, most=2**31)
    rank = whole_number("rank", rank or 0, 0, world_size - 1)
    on_host = os.environ.get("LOCAL_WORLD_SIZE", "")
    return Ranks(rank, world_size, max(1, min(int(on_host), world_size)) if on_host.isdecimal() else 1)


class Group:
    """The ranks of `torch.distributed`, for one loader."""

    def __init__(self, columns: Sequence[str]) -> None:
        # Loaders are paired across ranks by their columns and the order in which they were made.
        kind = json.dumps(columns)
        _loaders_made[kind] += 1
        self._name, self._made_in = f"{kind}/{_loaders_made[kind]}", os.getpid()
        self._ranks, self._met_in = Ranks(), 0
        self._disagreement: str | None = None

    def ranks(self, terms: Mapping[str, object]) -> Ranks:
        """Looks again each time, because a loader may be older than the process group. A worker has its parent's."""
        distributed = host.distributed()
        rank, world_size = (distributed.get_rank(), distributed.get_world_size()) if distributed else (0, 1)
        if host.worker():
            # The parent's connection to the other ranks cannot be used from here.
            self._ranks = self._ranks if self._met_in else Ranks(rank, world_size)
        elif (os.getpid(), rank, world_size) != (self._met_in, *self._ranks[:2]):
            self._disagreement = None
            sharing_cores = self._meet(distributed, rank, world_size, terms) if world_size > 1 else 1
            self._ranks, self._met_in = Ranks(rank, world_size, sharing_cores), os.getpid()
        if self._disagreement:
            raise ArgumentError(self._disagreement)
        return self._ranks

    def _meet(self, distributed: Any, rank: int, world_size: int, terms: Mapping[str, object]) -> int:
        """Compares terms, and counts the ranks on these cores. It uses the group's store: a collective could hang."""
        store = distributed.distributed_c10d._get_default_store()
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
        key = f"ferrosql/{attempt}/{world_size}/{self._made_in == os.getpid()}/{self._name}"
        first_rank, first = json.loads(store.compare_set(f"{key}/terms", "", json.dumps([rank, terms])))
        if differing := [name for name, value in terms.items() if first.get(name) != value]:
            details = ", ".join(f"{name} ({first.get(name)} and {terms[name]})" for name in differing)
            store.set(f"{key}/disagreement", f"ranks {first_rank} and {rank} disagree about a Loader's {details}")
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        place = f"{key}/{socket.gethostname()}/{cores}"
        store.add(place, 1)
        arrived, deadline = store.add(f"{key}/arrived", 1), time.monotonic() + _PATIENCE_SECONDS
        while arrived < world_size and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            arrived = store.add(f"{key}/arrived", 0)
        if store.check([f"{key}/disagreement"]):
            self._disagreement = (
                f"{store.get(f'{key}/disagreement').decode()}, so rows would be lost or repeated. Give every rank the "
                "same query, dataset version and options, and make the loaders in the same order. A loader that one "
                "rank has to itself needs rank=0, world_size=1"
            )
        return int(store.add(place, 0))
