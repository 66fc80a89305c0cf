"""Puts a run's tables into the page of figures, and draws its chart.

The page is the only record. A table between `<!-- workloads: a b -->` and `<!-- end -->` is replaced by a run that had
all those workloads, and the chart shows the ratios that the page then has.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from . import report
from .results import Comparison

PAGE = Path(__file__).parent.parent / "docs/performance.md"

_BLOCK = re.compile(r"(<!-- workloads: (.+?) -->\n).*?(\n<!-- end -->)", re.DOTALL)
_TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
_LABEL_WIDTH, _DOUBLING_WIDTH, _ROW_HEIGHT, _TOP = 620, 70, 20, 44
_LEAST_POWER, _MOST_POWER = -1, 4


def publish(by_workload: Mapping[str, Sequence[Comparison]], page: Path = PAGE) -> None:
    def renewed(block: re.Match[str]) -> str:
        names = block[2].split()
        if not by_workload.keys() >= set(names):
            return block[0]
        return block[1] + report.tables([each for name in names for each in by_workload[name]]) + block[3]

    text = _BLOCK.sub(renewed, page.read_text())
    page.write_text(text)
    page.with_suffix(".svg").write_text(_chart(list(_ratios(text))))


def _ratios(text: str) -> Iterator[tuple[str, float]]:
    for table in _TABLE.findall(text):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for row in rows if "Ratio" in header else []:
            if number := re.match(r"[\d.]+", row[header.index("Ratio")].replace(",", "")):
                yield row[0].replace("`", ""), float(number[0])


def _x(ratio: float) -> int:
    power = min(max(math.log2(ratio), _LEAST_POWER), _MOST_POWER)
    return round(_LABEL_WIDTH + (power - _LEAST_POWER) * _DOUBLING_WIDTH)


def _chart(ratios: Sequence[tuple[str, float]]) -> str:
    width, height = _x(math.inf) + 60, _TOP + _ROW_HEIGHT * len(ratios) + 10
    shapes = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    shapes.append(f'<text x="{_x(1)}" y="16" font-weight="bold">Times as fast as the peer</text>')
    for ratio in (2.0**power for power in range(_LEAST_POWER, _MOST_POWER + 1)):
        colour = "#333" if ratio == 1 else "#ddd"
        shapes.append(f'<path d="M{_x(ratio)} {_TOP - 4}V{height - 6}" stroke="{colour}"/>')
        shapes.append(f'<text x="{_x(ratio)}" y="{_TOP - 10}" text-anchor="middle">{ratio:g}</text>')
    for number, (work, ratio) in enumerate(ratios):
        (left, right), top = sorted([_x(1), _x(ratio)]), _TOP + number * _ROW_HEIGHT
        colour = "#1f6feb" if ratio >= 1 else "#d1491f"
        shapes.append(f'<text x="{_LABEL_WIDTH - 8}" y="{top + 12}" text-anchor="end">{escape(work)}</text>')
        shapes.append(f'<rect x="{left}" y="{top + 1}" width="{right - left}" height="14" fill="{colour}"/>')
        shapes.append(f'<text x="{right + 5}" y="{top + 12}">{ratio:.3g}</text>')
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {frame}>", *shapes, "</svg>\n"])
