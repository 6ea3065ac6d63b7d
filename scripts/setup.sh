#!/usr/bin/env bash
# Installs tuned-gemm in .venv and tunes it for this machine. Arguments go to `tune`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

"$root/scripts/install.sh"
"$root/.venv/bin/tune" "$@"
echo "To use it: source $root/.venv/bin/activate" >&2
