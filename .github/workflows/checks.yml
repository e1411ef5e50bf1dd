name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", check: .ci/run }
          - { python: "3.12", check: .ci/run }
          - { python: "3.13", check: .ci/run }
          - { python: "3.11", check: .ci/oldest }
          - { python: "3.13", check: .ci/packages }
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests run the released commit.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.check }}
