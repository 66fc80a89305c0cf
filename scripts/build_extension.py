"""Builds the DuckDB extension into the Python package, where the wheel picks it up."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "python/ferrosql/_extension"

# One library serves both of DuckDB's APIs, and the footer says which to use: the folder, the ABI and its version.
# The first must be the release of libduckdb-sys in Cargo.toml.
BUILDS = [("v2.0.1", "C_STRUCT_UNSTABLE", "v2.0.1"), ("stable", "C_STRUCT", "v1.2.0")]
SIGNATURE_BYTES = 256


def compile_library() -> tuple[Path, str]:
    """Returns the library and its version."""
    command = ["cargo", "build", "--release", "--locked", "--example", "ferrosql_duckdb"]
    command += ["--package", "ferrosql-duckdb", "--package", "ferrosql-python"]
    command += ["--config", "profile.release.package.ferrosql-duckdb.strip=true"]
    built = subprocess.run([*command, "--message-format=json-render-diagnostics"], cwd=ROOT, stdout=subprocess.PIPE)
    if built.returncode:
        sys.exit("The DuckDB extension did not build.")
    messages = map(json.loads, built.stdout.splitlines())
    artifact = next(m for m in messages if m["reason"] == "compiler-artifact" and "example" in m["target"]["kind"])
    return Path(artifact["filenames"][0]), artifact["package_id"].rpartition("@")[2]


def duckdb_platform() -> str:
    """What `PRAGMA platform` gives on this machine."""
    system = {"darwin": "osx"}.get(sys.platform, sys.platform)
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    is_musl = system == "linux" and platform.libc_ver()[0] != "glibc"
    return f"{system}_{machine}" + "_musl" * is_musl


def footer(abi: str, api_version: str, version: str) -> bytes:
    fields = ["", "", "", abi, f"v{version}", api_version, duckdb_platform(), "4"]
    return b"".join(field.encode().ljust(32, b"\0") for field in fields) + bytes(SIGNATURE_BYTES)


def build() -> None:
    library, version = compile_library()
    # Also keeps a build from rewriting a file that a running process has mapped.
    for earlier in OUT.glob("*/*.duckdb_extension"):
        os.remove(earlier)
    for folder, abi, api_version in BUILDS:
        (OUT / folder).mkdir(parents=True, exist_ok=True)
        (OUT / folder / "ferrosql.duckdb_extension").write_bytes(
            library.read_bytes() + footer(abi, api_version, version)
        )


if __name__ == "__main__":
    build()
