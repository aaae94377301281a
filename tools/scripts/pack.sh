#!/usr/bin/env bash
# Writes every package's tarball to tarballs/, with kernels for every supported GPU.
set -euo pipefail
rm -rf tarballs
WARPLINE_ARCHITECTURES=${WARPLINE_ARCHITECTURES-all} pnpm build
pnpm --filter './packages/*' --filter './apps/*' --config.ignore-scripts=true \
  pack --pack-destination "$PWD/tarballs" > /dev/null
ls tarballs
