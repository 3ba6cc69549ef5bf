name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: The tag is the crate's version
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "the tag is $GITHUB_REF_NAME, but Cargo.toml has $version" >&2
            exit 1
          fi
      - run: cargo install --locked cargo-deny@0.19.0
      - run: cargo deny --locked check
      - run: cargo test --release --locked --config .cargo/quick.toml
      - run: cargo package --locked
      - uses: actions/upload-artifact@v6
        with:
          name: crate
          path: target/package/*.crate
          if-no-files-found: error

  build:
    needs: check
    strategy:
      matrix:
        # Linux builds in Debian 12, so that the binary needs no glibc newer than 2.36.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: matrix.container
        run: apt-get update && apt-get install --yes python3-venv
      - name: Build the wheel, and install it
        run: |
          python3 -m venv .venv
          .venv/bin/pip install "$(grep ^maturin== .ci/requirements.txt)"
          .venv/bin/maturin build --profile dist --target "$TARGET" --out .
          .venv/bin/pip install ./outrigger_sidecar-*.whl
      - name: Pack the same binary
        run: |
          name=outrigger-${GITHUB_REF_NAME#v}-$TARGET
          mkdir "$name"
          cp .venv/bin/outrigger LICENSE README.md "$name"
          "$name/outrigger" --version
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: |
            outrigger-*.tar.gz
            outrigger_sidecar-*.whl
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with: { merge-multiple: true }
      - run: sha256sum outrigger* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes outrigger* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
