#!/usr/bin/env bash
# Tests a variant that has been built: test-variant.sh emulated|sanitized [arguments for vitest]
# Without arguments for vitest, it runs the tests that reach that variant's native code.
set -euo pipefail
cd "$(dirname "$0")/../.."
export WARPLINE_VARIANT=$1
shift

# The trainer has no native code of its own. These of its tests run the libraries together, in its training step.
trainer=(apps/trainer/test/{objective,policy,stored-files}.test.ts)

case $WARPLINE_VARIANT in
  emulated)
    [ $# -gt 0 ] || set -- packages/ "${trainer[@]}" --exclude 'packages/order-book/**'
    ;;
  sanitized)
    # The only native code in order-book is its zstd decoder.
    mapfile -t without_zstd < <(grep -L zst packages/order-book/test/*.test.ts)
    [ $# -gt 0 ] || set -- packages/ test/misuse/ "${trainer[@]}" "${without_zstd[@]/#/--exclude=}"
    # Node is not built with the sanitizer, which must come first in the process and find the C++ runtime there.
    LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
    # Node frees little at exit, and tests ask for more memory than there is.
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
    # Node's own allocations go through the sanitizer too, and the defaults make them slow.
    ASAN_OPTIONS+=:malloc_context_size=4:quarantine_size_mb=32
    export LD_PRELOAD ASAN_OPTIONS UBSAN_OPTIONS=print_stacktrace=1
    ;;
  *)
    echo 'The variant must be emulated or sanitized' >&2
    exit 2
    ;;
esac
exec node node_modules/vitest/vitest.mjs run --no-isolate "$@"
