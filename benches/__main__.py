"""Measures ferrosql beside its peers and prints a Markdown report.

The exit status is 1 if ferrosql fails or if contenders disagree about rows or pixels. A missed target is only reported.
"""

import argparse
import json
import sys
from pathlib import Path

from . import (
    CACHE,
    files,
    images,
    in_place,
    loaders,
    on_ray,
    publish,
    queries,
    recording_loaders,
    remote_loaders,
    report,
    rows,
    search,
    signals,
    writers,
)
from .dataset_work import DatasetWork
from .file_work import FileWork
from .loading_work import LoadingWork

WORKLOADS = {name: kind for kind in (LoadingWork, DatasetWork, FileWork) for name in kind.WORKLOADS}
CONTENDERS = list(
    {
        name: None
        for kind in (
            loaders,
            recording_loaders,
            remote_loaders,
            queries,
            rows,
            search,
            writers,
            files,
            in_place,
            signals,
            on_ray,
        )
        for name in kind.CONTENDERS
    }
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, action="append", metavar="DIR", help="a folder of JPEGs; repeatable (default: samples)")
    for option, names in (("--workloads", list(WORKLOADS)), ("--contenders", CONTENDERS)):
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=f"any of: {', '.join(names)}")
    add("--repeats", type=int, default=2, help="timed intervals per contender, of which the best counts (default: 2)")
    add("--scale", type=float, default=1.0, help="multiplies data sizes and durations; 0.001 is a smoke test")
    add("--json", type=Path, default=CACHE / "results.json", metavar="FILE", help="default: %(default)s")
    add("--publish", action="store_true", help="rewrites these workloads' tables in docs/performance.md, and its chart")
    arguments = parser.parse_args()
    if arguments.scale <= 0 or arguments.repeats < 1:
        parser.error("--scale and --repeats must be positive")
    for folder in arguments.photos or []:
        if not images.find(folder):
            parser.error(f"no JPEG files in {folder}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    folders = [folder.resolve() for folder in arguments.photos or [images.samples()]]
    sizes = (folders, arguments.contenders, arguments.scale, arguments.repeats)
    by_workload = {name: list(WORKLOADS[name](*sizes).workload(name)) for name in arguments.workloads}
    comparisons = [comparison for each in by_workload.values() for comparison in each]

    setting = report.setting(arguments.scale)
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report.as_json(comparisons, setting), indent=2) + "\n")
    print(report.as_markdown(comparisons, setting))
    is_broken = any(comparison.broken for comparison in comparisons)
    if arguments.publish and not is_broken:
        publish.publish(by_workload)
    return int(is_broken)


if __name__ == "__main__":
    sys.exit(main())
