name: CI

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  run:
    # Its image has rustup, Python and Chromium.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # .ci/run takes cargo-deny and the plugins' compiler from conda-forge.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/micromamba-bin/micromamba
      - run: echo "$RUNNER_TEMP/micromamba-bin" >>"$GITHUB_PATH"
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/outrigger-ci
            ~/.cargo/registry
            target/release
            plugins/target
          key: >-
            ci-ubuntu-24.04-${{ env.RUSTUP_TOOLCHAIN }}-${{
            hashFiles('Cargo.lock', '*/Cargo.lock', '.cargo/*', '.ci/*', '*/*/requirements.txt') }}
      - run: .ci/run
