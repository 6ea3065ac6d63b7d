#!/usr/bin/env bash
# Compiles and links the extension for Macs, on Linux, with warnings as errors. Nothing is run.
# Usage: scripts/compile_for_macs.sh [x86_64|aarch64...]      Needs .venv from scripts/install.sh.
# This machine's Python lends its headers, so the result is not fit to install.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/.venv/bin:$PATH
(($#)) || set -- x86_64 aarch64
macs=$PWD/build-macs

# Zig brings Clang, and the headers of macOS and its C++ library.
zig=$macs/tools/ziglang/zig
[[ -x $zig ]] || pip install --quiet --target "$macs/tools" 'ziglang==0.17.*'
export ZIG_GLOBAL_CACHE_DIR=$macs/cache ZIG_LOCAL_CACHE_DIR=$macs/cache
oldest=$(sed -n 's/.*MACOSX_DEPLOYMENT_TARGET = "\([0-9.]*\)".*/\1/p' pyproject.toml)

# Debian's pyconfig.h only points to the real one, and refuses any system but Linux.
python - "$macs/python" <<'END'
import shutil, sys, sysconfig
from pathlib import Path
headers = Path(sysconfig.get_path("include"))
shutil.copytree(headers, sys.argv[1], dirs_exist_ok=True)
for real in headers.parent.glob(f"{sysconfig.get_config_var('MULTIARCH')}/{headers.name}/*.h"):
    shutil.copy2(real, sys.argv[1])
END

for cpu in "$@"; do
    # NumPy's headers hold the sizes of types, which differ from Linux's.
    numpy=$macs/numpy-$cpu
    [[ -d $numpy ]] || pip install --quiet --no-compile --target "$numpy" --only-binary=:all: \
        --platform "macosx_14_0_${cpu/aarch64/arm64}" numpy
    cat >"$macs/$cpu.ini" <<END
[constants]
# Given with the compiler, these headers come before those that Meson finds.
flags = ['-target', '$cpu-macos.$oldest', '-I$macs/python', '-I$numpy/numpy/_core/include']
# Zig would add both unasked, which slows it down.
plain = ['-g0', '-fno-sanitize=undefined']
[binaries]
c = ['$zig', 'cc'] + flags + plain
cpp = ['$zig', 'c++'] + flags + plain
ar = ['$zig', 'ar']
ranlib = ['$zig', 'ranlib']
strip = 'true'
python = '$(command -v python)'
[built-in options]
# Zig would build its C++ library first. An extension finds those symbols only when it is loaded.
cpp_link_args = ['-nostdlib++']
[host_machine]
system = 'darwin'
cpu_family = '$cpu'
cpu = '$cpu'
endian = 'little'
END
    # Clang's warnings do not depend on optimising, which would take most of the time.
    # Meson's probes leave a file where they run.
    (cd "$macs" && meson setup --reconfigure -Doptimization=0 --cross-file "$cpu.ini" "$cpu" ..)
    meson compile -C "$macs/$cpu" --ninja-args=-k0
done
