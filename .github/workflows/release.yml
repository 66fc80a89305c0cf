name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tries the packages, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  licences:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check licenses sources

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/ferrosql-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist

  wheel:
    strategy:
      fail-fast: false
      matrix:
        # Each is built natively: the extension's footer names the platform that it was built on.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx run 'cibuildwheel>=3,<4' --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  publish:
    if: github.event_name == 'push'
    needs: [licences, source, wheel]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
