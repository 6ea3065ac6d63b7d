#!/usr/bin/env bash
# Runs the engine's tests under GCC's address and undefined-behaviour sanitizers, and those of
# the pool and scratch memory under the thread sanitizer.
# Needs Linux, and .venv as scripts/test.sh leaves it. With --build-only, it runs no test.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/.venv/bin:$PATH
build=$PWD/.venv/build-sanitized
sanitizers="-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"

# Sanitized kernels compile slowly, so build only those of the instruction set in use.
isa=$(python -c 'from tuned.profile import this_cpu; print(this_cpu().isa)')
CXXFLAGS=$sanitizers LDFLAGS=$sanitizers \
    meson setup --reconfigure "$build" -Disas="$isa" -Doptimization=1 -Dwerror=false
meson compile -C "$build"
[[ ${1:-} != --build-only ]] || exit 0

# Python is not built with the sanitizer, which must be loaded first and see the C++ library.
# Python's own allocations are never freed, and some tests ask for impossible amounts of memory.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    PYTHONPATH=$build \
    pytest --capture=sys -m "not unsanitized" tests/native tests/tuned \
    --ignore=tests/native/runtime --ignore=tests/native/recorder  # these build their own programs

CXXFLAGS=$sanitizers pytest tests/native/runtime

# GCC's thread sanitizer cannot cope with the address randomisation of recent kernels.
CXXFLAGS="-O1 -g -fsanitize=thread" TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0 \
    setarch --addr-no-randomize pytest tests/native/runtime -k "pool- or team- or scratch-"
