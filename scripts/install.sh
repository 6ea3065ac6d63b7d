#!/usr/bin/env bash
# Builds this checkout and installs it in .venv, with any extras: scripts/install.sh [test|dev]
# PYTHON chooses the interpreter. A second run compiles only what has changed.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -x .venv/bin/pip ]]; then
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "tuned-gemm needs Python 3.11 or later. Set PYTHON to the path of one." >&2
        exit 1
    fi
    "$python" -m venv .venv
fi
export PATH=$PWD/.venv/bin:$PATH

echo "Building tuned-gemm and installing it in .venv. The first time takes a few minutes." >&2
# The build tools go in .venv too: a build folder cannot outlive pip's temporary environment.
python -c '
import tomllib
with open("pyproject.toml", "rb") as file:
    print("ninja", *tomllib.load(file)["build-system"]["requires"])' | xargs pip install --quiet
pip install --quiet --no-build-isolation --config-settings=build-dir=.venv/build ".${1:+[$1]}"
