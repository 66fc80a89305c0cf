"""Measurements, and how they are judged."""

import statistics
from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["samples/s", "rows/s", "images/s", "ms", "s", "MB", "%", "ms, cold and warm"]
# Figures in these units are held to a limit, and not set against a peer.
LIMITED = ("s", "MB", "%")
# The mean difference from our pixels beyond which a peer has done other work.
PIXEL_TOLERANCE = 4.0


@dataclass
class Result:
    value: float | None = None
    samples: list[float] = field(default_factory=list)
    checksum: str | None = None
    # Values from 0 to 255, which need only be near those of ferrosql.
    pixels: list[float] | None = field(default=None, repr=False)
    # Set when the value is shown but cannot be the best peer's.
    caveat: str | None = None
    error: str | None = None
    # By contender, where several were measured in one process.
    parts: "dict[str, Result] | None" = None


@dataclass
class Comparison:
    """One workload on one set of rows. `target` is the least ratio, or a limit, or None where all are ours."""

    title: str
    unit: Unit
    target: float | None
    results: dict[str, Result] = field(default_factory=dict)
    # The peer that the target names; by default, the best one.
    against: str | None = None

    @property
    def ours(self) -> float | None:
        return self.results.get("ferrosql", Result()).value

    @property
    def peers(self) -> dict[str, float]:
        return {
            name: result.value
            for name, result in self.results.items()
            if name != "ferrosql" and result.value is not None and result.caveat is None
        }

    @property
    def best_peer(self) -> str | None:
        peers = self.peers
        return (min if self.unit == "ms" else max)(peers, key=peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times faster ferrosql is than the target's peer."""
        theirs = self.peers.get(self.against or self.best_peer or "")
        if self.ours is None or theirs is None:
            return None
        return theirs / self.ours if self.unit == "ms" else self.ours / theirs

    @property
    def pixel_differences(self) -> dict[str, float]:
        ours = self.results.get("ferrosql", Result()).pixels
        return {
            name: statistics.fmean(abs(own - theirs) for own, theirs in zip(ours, result.pixels, strict=True))
            for name, result in self.results.items()
            if ours and result.pixels and name != "ferrosql"
        }

    @property
    def checksums_agree(self) -> bool:
        return len({result.checksum for result in self.results.values()} - {None}) <= 1

    @property
    def agreed(self) -> bool:
        return self.checksums_agree and max(self.pixel_differences.values(), default=0) <= PIXEL_TOLERANCE

    @property
    def broken(self) -> bool:
        ours = [result for name, result in self.results.items() if name == "ferrosql" or self.target is None]
        return not self.agreed or any(result.error for result in ours)

    @property
    def met(self) -> bool | None:
        """None if a side of the comparison is missing."""
        if self.broken:
            return False
        if self.unit in LIMITED:
            return None if self.ours is None else self.ours < self.target
        return None if self.ratio is None else self.ratio >= self.target
