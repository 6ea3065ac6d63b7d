#!/usr/bin/env bash
# Builds as a user's install does, but with warnings as errors, then tests with another Python,
# NumPy or compiler: scripts/test_versions.sh PYTHON NUMPY [pytest arguments]
#   The oldest:  scripts/test_versions.sh python3.11 numpy==2.0.0
#   The newest:  CC=clang CXX=clang++ scripts/test_versions.sh python3.15 numpy
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:?name a Python} numpy=${2:?name a NumPy, such as numpy==2.0.0}
shift 2
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT

"$python" -m venv "$venv"
export PATH=$venv/bin:$PATH
CFLAGS=-Werror CXXFLAGS=-Werror pip install --quiet "$numpy" ".[test]"
python -c 'import sys, numpy; print("Python", sys.version, "NumPy", numpy.__version__)'
pytest "$@"
