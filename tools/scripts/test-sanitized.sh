#!/bin/sh
# Runs tests on the CPU back end under AddressSanitizer and UBSan. Arguments go to vitest, and choose the tests.
set -eu
cd "$(dirname "$0")/../.."
export WARPLINE_VARIANT=sanitized

pnpm build
[ $# -gt 0 ] || set -- packages/ test/misuse/

# Node is not built with the sanitizer, which must come first in the process and find the C++ runtime there.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
# Node frees little at exit, and tests ask for more memory than there is.
export LD_PRELOAD ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
exec node node_modules/vitest/vitest.mjs run "$@"
