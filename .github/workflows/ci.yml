name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  OMP_NUM_THREADS: "1"
  TORCH: torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu

jobs:
  checks:
    name: Lint, types, tests, sanitizer and the builds for NVIDIA's and AMD's cards, on x86-64 Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: python3 -m venv .venv && .venv/bin/pip install ${{ env.TORCH }}
      - run: .ci/run

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install ${{ env.TORCH }}
      - run: python -m pip install -e ".[test]"
      - run: env -u CI python -m pytest -n auto # Without CI, the tests that need Chromium or NVRTC skip.

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install build
      - run: python .ci/build_wheels.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  installed-wheels:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-2025, tag: win_amd64 }
          - { os: macos-15, tag: macosx_14_0_arm64 }
          - { os: ubuntu-24.04, tag: manylinux_2_28_x86_64 }
          - { os: ubuntu-24.04-arm, tag: manylinux_2_28_aarch64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          sparse-checkout: examples
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: python -m pip install ${{ env.TORCH }}
      - run: python -m pip install dist/*-${{ matrix.tag }}.whl
      - name: Interpolate the example on the wheel's own kernels
        env:
          DAIN_OPS_BACKEND: native
          CXX: no-compiler
        run: dain interpolate examples/bunny.mp4 -o bunny.48fps.mp4 --device cpu
      - run: dain doctor --test
