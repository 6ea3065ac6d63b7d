#!/usr/bin/env bash
# Installs the last commit in each way that users do, and tunes and multiplies outside the checkout.
# Leaves the sdist and the repaired wheel in dist/. Needs Linux. It builds five times: use ccache.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv tools
tools/bin/pip install --quiet auditwheel build patchelf uv
export PATH=$work/tools/bin:$PATH

git clone --quiet "$root" source
python -m build --outdir built source >build.log || { cat build.log; exit 1; }
auditwheel repair --wheel-dir repaired built/*.whl
sdist=$(echo "$work"/built/*.tar.gz)
wheel=$(echo "$work"/repaired/*manylinux*.whl)
(($(stat --format=%s "$wheel") < 10000000))
mkdir -p "$root/dist"
cp "$sdist" "$wheel" "$root/dist"

# With only the environment on the PATH, there is no compiler to be found.
use() {
    local cache
    cache=$(mktemp -d -p "$work")
    PATH=$work/venv/bin TUNED_CACHE_DIR=$cache /bin/sh -ec '
        tune --quiet --budget 5s --dtype float64 --threads 1
        python -c "
import importlib.resources, numpy as np, tuned
a = np.arange(1e6).reshape(1000, 1000) % 7
assert np.array_equal(tuned.multiply(a, a), a @ a)
assert importlib.resources.files(tuned).joinpath(\"py.typed\").is_file()
print(tuned.explain(a, a))"'
}

uv venv --quiet --python tools/bin/python venv
for installer in "uv pip install --python venv" "pip --python venv install"; do
    for source in "$wheel" "$sdist" "git+file://$work/source"; do
        echo "== $installer $source"
        uv pip uninstall --quiet --python venv tuned-gemm
        $installer --quiet "$source"
        use
    done
done
