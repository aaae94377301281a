#!/usr/bin/env bash
# Runs the kernels' tests under each of compute-sanitizer's tools, at the same time. Arguments choose the tools.
set -uo pipefail
cd "$(dirname "$0")/../.."
[ $# -gt 0 ] || set -- memcheck racecheck initcheck synccheck
export WARPLINE_REQUIRE_GPU=1 WARPLINE_TEST_DEVICES=cuda NO_COLOR=1
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# Between them these launch every kernel.
suites=(packages/{per-tree,replay-buffer,sampler,losses,topk,nn}/test
  packages/kernel/test/{rowwise,gradients,scan,random,language,math,random-programs}.test.ts
  packages/cuda-core/test/{elementwise,reduce,random,graph,tensor}.test.ts
  apps/trainer/test/{features,fills,labels,policy}.test.ts)

sanitize() {
  local options=(--tool "$1" --target-processes all --error-exitcode 1)
  # Otherwise initcheck can miss writes to memory that was allocated while the GPU was busy (docs/development.md).
  [ "$1" != initcheck ] || options+=(--force-blocking-launches)
  compute-sanitizer "${options[@]}" "${@:2}"
}

check() {
  # A clean run proves nothing unless the tool, with these options, can see a flaw.
  sanitize "$1" node tools/scripts/run-faulty-kernel.js "$1" > "$logs/$1.faulty" 2>&1
  if ! grep -q 'faulty_kernel' "$logs/$1.faulty"; then
    cat "$logs/$1.faulty"
    echo "$1 did not report a kernel that is wrong on purpose"
    return 1
  fi
  # A process takes seconds to start under these tools, so each worker runs many files.
  sanitize "$1" node node_modules/vitest/vitest.mjs run "${suites[@]}" --exclude '**/*.large.test.ts' \
    --maxWorkers "$workers" --no-isolate
}

workers=$(($(nproc) / $# + 1))
for tool in "$@"; do
  check "$tool" > "$logs/$tool" 2>&1 &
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
