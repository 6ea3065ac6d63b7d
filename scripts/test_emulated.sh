#!/usr/bin/env bash
# Runs the engine's tests on an emulated CPU: scripts/test_emulated.sh CPU [pytest arguments]
#   aarch64   64-bit Arm with NEON
#   Haswell   AVX2 but no AVX-512
#   Nehalem   no AVX
# Needs x86-64 Debian with qemu-user and g++-aarch64-linux-gnu, and .venv from scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/.venv/bin:$PATH
cpu=${1:?name a CPU: aarch64, Haswell or Nehalem}
shift
# Tests that start processes are left out: those would escape the emulator.
(($#)) || set -- tests/native/test_algorithms.py tests/native/test_modes.py
unset OPENBLAS_CORETYPE # a kernel chosen for the real CPU

arm=$PWD/.venv/aarch64

# Unpacks Debian's Arm Python into a folder, without touching this machine's packages.
fetch_arm_python() {
    mkdir -p "$arm"/apt/{lists,archives}/partial
    touch "$arm/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$arm/apt" -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt"
        -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$arm/root"; done
    local version
    version=$(basename "$(readlink "$arm/root/usr/bin/python3")")
    pip install --quiet --no-compile --target "$arm/packages" --only-binary=:all: \
        --python-version "${version#python}" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy cffi hypothesis pytest threadpoolctl
    cat >"$arm/python" <<END
#!/bin/sh
PYTHONPATH='$arm/build:$arm/packages:$PWD' exec qemu-aarch64 -cpu neoverse-n1 -L '$arm/root' \\
    '$arm/root/usr/bin/python3' "\$@"
END
    chmod +x "$arm/python"
}

build_for_arm() {
    cat >"$arm/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
python = '$arm/python'
[built-in options]
c_args = ['-idirafter', '$arm/root/usr/include']
cpp_args = c_args
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
    meson setup --reconfigure --cross-file "$arm/cross.ini" "$arm/build"
    meson compile -C "$arm/build"
}

if [[ $cpu == aarch64 ]]; then
    [[ -x $arm/python ]] || fetch_arm_python
    build_for_arm
    python=("$arm/python")
else
    python=(qemu-x86_64 -cpu "$cpu,check=off" "$PWD/.venv/bin/python")
fi
"${python[@]}" -c 'from tuned.profile import this_cpu; print(this_cpu())'
exec "${python[@]}" -m pytest "$@"
