#!/usr/bin/env bash
# Unpacks this bundle and runs a command in it, with node, vitest and tsx on the PATH. By default, the tests.
set -euo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

mkdir "$root/.bin"
tar -xf "$bundle/node.tar.xz" -C "$root/.bin" &
unpacking_node=$!
tar -xf "$bundle/dependencies.tar.xz" -C "$root"
tar -xf "$bundle/project.tar.xz" -C "$root"
wait "$unpacking_node"
ln -s ../node_modules/vitest/vitest.mjs "$root/.bin/vitest"
ln -s ../node_modules/tsx/dist/cli.mjs "$root/.bin/tsx"

# A CUDA test that cannot run here is a failure, not a skip.
export PATH="$root/.bin:$PATH" WARPLINE_REQUIRE_GPU=1 WARPLINE_BUNDLED=1
cd "$root"
if [ $# -eq 0 ]; then set -- vitest run; fi
"$@"
