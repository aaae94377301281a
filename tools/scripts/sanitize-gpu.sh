#!/usr/bin/env bash
# Runs the kernels' tests under each of compute-sanitizer's tools, side by side. Arguments choose the tools.
set -uo pipefail
cd "$(dirname "$0")/../.."
[ $# -gt 0 ] || set -- memcheck racecheck initcheck synccheck
export WARPLINE_REQUIRE_GPU=1 WARPLINE_TEST_DEVICES=cuda NO_COLOR=1
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# Between them these launch every kernel.
suites=(packages/{per-tree,replay-buffer,sampler,losses,topk,nn}/test
  packages/cuda-core/test/{elementwise,reduce,random,graph,tensor}.test.ts
  apps/trainer/test/{features,labels,policy}.test.ts)

for tool in "$@"; do
  compute-sanitizer --tool "$tool" --target-processes all --error-exitcode 1 \
    node node_modules/vitest/vitest.mjs run "${suites[@]}" --exclude '**/*.large.test.ts' \
    --maxWorkers "$(($(nproc) / $# + 1))" > "$logs/$tool" 2>&1 &
  runs+=($!)
done

status=0
for run in "${runs[@]}"; do
  if wait "$run"; then lines=8; else lines=200 status=1; fi
  printf '\n== %s\n' "$1"
  tail -n "$lines" "$logs/$1"
  shift
done
exit $status
