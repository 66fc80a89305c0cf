"""The report, as Markdown and as JSON."""

import dataclasses
import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from . import CORES
from .remote import RemoteComparison
from .results import LIMITED, PIXEL_TOLERANCE, Comparison, Result, Unit

_PACKAGES = (
    "ferrosql ferroload webdataset datasets pylance mosaicml-streaming litdata daft nvidia-dali-cuda130 spdl duckdb "
    "fast-axolotl indexed-parquet-dataset h5py lmdb torchcodec av soundfile soxr ray torch torchvision pyarrow numpy"
)
_SECTIONS: dict[Unit, str] = {
    "samples/s": "Loading (samples a second)",
    "images/s": "Media functions (images a second)",
    "ms": "Queries (milliseconds)",
    "rows/s": "Writing, and reading files and by position (rows a second)",
    "s": "Time to the first batch or the result (seconds)",
    "MB": "Peak anonymous memory (MB)",
    "ms, cold and warm": "Each interface (milliseconds, cold / warm)",
    "%": "What more cores would not speed up (%)",
}
_DECIMALS = {"ms": 1, "s": 2, "%": 2}
_VERDICTS = {True: "yes", False: "**no**", None: ""}


def setting(scale: float) -> dict[str, Any]:
    """The hardware and versions that the figures depend on."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": CORES,
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
        "scale": scale,
        "versions": {"Python": platform.python_version()} | {name: _version(name) for name in _PACKAGES.split()},
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def as_json(comparisons: Sequence[Comparison], setting: dict[str, Any]) -> dict[str, Any]:
    def described(c: Comparison) -> dict[str, Any]:
        fields = dataclasses.asdict(c, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "pixels"})
        return fields | {name: getattr(c, name) for name in ("best_peer", "ratio", "met", "pixel_differences")}

    return setting | {"workloads": list(map(described, comparisons))}


def as_markdown(comparisons: Sequence[Comparison], setting: dict[str, Any]) -> str:
    blocks = []
    for heading, section in _sections(comparisons):
        blocks += [f"## {heading}", _section_table(section), _note_list(section)]
    if remote := _with_traffic(comparisons):
        blocks += ["## Traffic of a first epoch from S3", _traffic_table(remote)]
    blocks += [
        "## Setting",
        "{cpu}, {cores} cores, {memory_gb} GB, {system}; warm page cache; scale {scale:g}.".format(**setting),
        ", ".join(f"{name} {version}" for name, version in setting["versions"].items()) + ".",
    ]
    return "\n\n".join(block for block in blocks if block)


def tables(comparisons: Sequence[Comparison]) -> str:
    """Without headings, for a page that has its own."""
    blocks = [_section_table(section) for _, section in _sections(comparisons)]
    if remote := _with_traffic(comparisons):
        blocks.append(_traffic_table(remote))
    return "\n\n".join(block for block in [*blocks, _note_list(comparisons)] if block)


def _sections(comparisons: Sequence[Comparison]) -> Iterator[tuple[str, list[Comparison]]]:
    for unit, heading in _SECTIONS.items():
        if section := [c for c in comparisons if c.unit == unit and c.results]:
            yield heading, section


def _with_traffic(comparisons: Sequence[Comparison]) -> list[RemoteComparison]:
    return [c for c in comparisons if isinstance(c, RemoteComparison) and c.traffic]


def _note_list(comparisons: Sequence[Comparison]) -> str:
    return "\n".join(dict.fromkeys(f"- {note}" for c in comparisons for note in _notes(c)))


def _section_table(section: Sequence[Comparison]) -> str:
    if section[0].target is None:
        return _interface_table(section)
    return _limit_table(section) if section[0].unit in LIMITED else _speed_table(section)


def _interface_table(section: Sequence[Comparison]) -> str:
    def cell(result: Result | None) -> str:
        return f"{result.samples[0]:,.0f} / {result.value:,.1f}" if result and result.value else _cell(result, "ms")

    names = list(dict.fromkeys(name for comparison in section for name in comparison.results))
    return _table(["Work", *names], ([c.title, *(cell(c.results.get(name)) for name in names)] for c in section))


def _speed_table(section: Sequence[Comparison]) -> str:
    names = list(dict.fromkeys(name for comparison in section for name in comparison.results))
    rows = (
        [
            c.title,
            *(_cell(c.results.get(name), c.unit) for name in names),
            "" if c.ratio is None else f"{c.ratio:.2f}x",
            f"{c.target:.3g}x {c.against or ''}".strip(),
            _VERDICTS[c.met],
        ]
        for c in section
    )
    return _table(["Work", *names, "Ratio", "Target", "Met"], rows)


def _limit_table(section: Sequence[Comparison]) -> str:
    rows = ([c.title, _cell(c.results["ferrosql"], c.unit), f"under {c.target:,}", _VERDICTS[c.met]] for c in section)
    return _table(["Work", "ferrosql", "Target", "Met"], rows)


def _traffic_table(section: Sequence[RemoteComparison]) -> str:
    rows = (
        [
            c.title,
            name,
            f"{t.requests:,}",
            f"{t.bytes / 1e6:,.1f}",
            f"{t.ratio:.2f}x",
            "" if t.link_share is None else f"{t.link_share:.0%}",
            f"{t.server_cpu_seconds:.2f}",
        ]
        for c in section
        for name, t in c.traffic.items()
    )
    return _table(["Work", "Contender", "Requests", "MB", "Of needed", "Of the link", "Server's CPU seconds"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _cell(result: Result | None, unit: Unit) -> str:
    if result is None:
        return ""
    if result.value is None:
        return "failed"
    text = f"{result.value:,.{_DECIMALS.get(unit, 0)}f}"
    return f"({text})" if result.caveat else text


def _notes(comparison: Comparison) -> Iterator[str]:
    for name, result in comparison.results.items():
        if result.caveat:
            yield f"{name} {result.caveat}, so it does not count as the best peer."
        if result.error:
            yield f"{name} failed on {comparison.title}: `{result.error}`"
    for name, difference in comparison.pixel_differences.items():
        if difference > PIXEL_TOLERANCE:
            yield f"**The pixels differ** on {comparison.title}: those of {name} by {difference:.1f} of 255."
    if not comparison.checksums_agree:
        answers = "; ".join(f"{name}: {r.checksum}" for name, r in comparison.results.items() if r.checksum)
        yield f"**The rows differ** on {comparison.title}. {answers}."
