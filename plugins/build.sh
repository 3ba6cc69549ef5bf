#!/usr/bin/env bash
# Builds the plugins as components, into `built/` and `fixtures/built/`, here or under the folder given.
# Needs the wasm32-unknown-unknown target. With Rust 1.96.0 the bytes equal the committed ones.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=$(realpath "${1:-$here}")
cd "$here"

# Panic messages hold source paths, which would differ from machine to machine.
commit=$(rustc -vV | sed -n 's/^commit-hash: //p')
flags=(
  -Ctarget-feature=+simd128
  # A heap that need not grow spares each call two changes to the page tables.
  -Clink-arg=--initial-heap=2097152
  "--remap-path-prefix=$(dirname "$here")=/outrigger"
  "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
  "--remap-path-prefix=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$commit"
)
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
  cargo build --locked --release --target wasm32-unknown-unknown --target-dir target
mkdir -p "$out/built" "$out/fixtures/built"
cp target/wasm32-unknown-unknown/release/*.wasm "$out/built"
mv "$out/built/unruly.wasm" "$out/fixtures/built"
