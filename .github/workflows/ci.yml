name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The comparison with the last release builds it from history.
          fetch-depth: 0
      - run: rustup toolchain install 1.95.0 --component clippy,rustfmt && rustup default 1.95.0
      - run: .ci/run
      - run: packaging/build
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
