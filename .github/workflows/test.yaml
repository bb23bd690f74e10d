name: Test

on:
  push:
    branches: [main]
  pull_request:
    branches: [main]
  schedule:
    - cron: "0 5 1,15 * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Lint, types, the Python and R tests, and the manual with its tutorials.
  all:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The matrix has the newest Python.
      - run: NEWEST_PYTHON=none .ci/run
      - run: git config --global --add safe.directory "*" && .ci/test-r-install

  lowest:
    name: Lowest versions
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install uv && .ci/test-lowest

  package:
    name: Wheel
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install uv && .ci/check-wheels
      - run: pipx run build && pip install dist/*.whl
      - run: exprmap demo
        working-directory: ${{ runner.temp }}

  # One status for branch protection to require.
  check:
    name: All checks pass
    if: always()
    needs: [all, lowest, package]
    runs-on: ubuntu-latest
    steps:
      - run: test "${{ needs.all.result }} ${{ needs.lowest.result }} ${{ needs.package.result }}" = "success success success"
