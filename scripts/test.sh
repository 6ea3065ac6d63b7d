#!/usr/bin/env bash
# Installs this checkout in .venv and tests it. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh test
PATH=$PWD/.venv/bin:$PATH exec pytest "$@"
