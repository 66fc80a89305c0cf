"""Fuzzes each target in turn, and fails if any input is a finding. It goes on from the inputs of earlier runs."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import av
from seeds import SEEDS

HERE = Path(__file__).resolve().parent
FINDINGS = re.compile("(finding|crash|timeout|oom)-")


def build() -> Path:
    # Naming the Python module gives DataFusion the features that it has in the wheel, so that it is not built again.
    command = "cargo build --release --locked --package ferrosql-fuzz --package ferrosql-python --bin fuzz"
    wrapper = {"RUSTC_WORKSPACE_WRAPPER": str(HERE / "instrument")}
    subprocess.run(command.split(), cwd=HERE, env=os.environ | wrapper, check=True)
    return Path(os.environ["CARGO_TARGET_DIR"], "release/fuzz")


def ffmpeg() -> str:
    """The one of PyAV's libraries that brings all the others along."""
    package = Path(av.__file__).parent
    return str(next(package.parent.glob("av.libs/libavdevice*"), None) or next(package.glob(".dylibs/libavdevice*")))


def fuzz(program: Path, target: str, folder: Path, seconds: int) -> bool:
    corpus, log = folder / "corpus", folder / "log"
    if not corpus.exists():
        seeds = list(SEEDS[target]())
        corpus.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
    for earlier in [path for path in folder.iterdir() if FINDINGS.match(path.name)]:
        earlier.rename(corpus / earlier.name)
    settings = {"FUZZ_TARGET": target, "FUZZ_FFMPEG": ffmpeg(), "FERROSQL_CACHE_SIZE": "0"}
    options = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=4096", "-print_final_stats=1"]
    with log.open("w") as output:
        ended = subprocess.run([program, corpus, *options], cwd=folder, env=os.environ | settings, stderr=output)
    text = log.read_text(errors="replace")
    runs, edges = re.findall(r"number_of_executed_units: (\d+)", text), re.findall(r" cov: (\d+)", text) or ["?"]
    findings = sum(bool(FINDINGS.match(path.name)) for path in folder.iterdir())
    is_sound = ended.returncode == 0 and not findings
    verdict = "" if is_sound else f"; FAILED with {findings} findings, see {log}"
    print(f"{target}: {runs[0] if runs else '?'} runs, from {edges[0]} edges to {edges[-1]}{verdict}", flush=True)
    return is_sound


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"no such target: {', '.join(unknown)}")
    program, home = build(), Path(os.environ["FERROSQL_CACHE"], "fuzz")
    outcomes = [fuzz(program, target, home / target, arguments.seconds) for target in arguments.targets or SEEDS]
    sys.exit(0 if all(outcomes) else 1)
