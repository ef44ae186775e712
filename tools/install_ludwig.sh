#!/usr/bin/env bash
# Makes .tools/ludwig, a Python with Ludwig and PyTorch for CPUs, for the tests and the benchmark. Run `make setup` first.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=$PWD/.tools/ludwig
packages=$(.venv/bin/python -c '
from importlib.metadata import version
from dku_ray_ml.spec.builds import LUDWIG_RELEASE
print(f"ludwig=={LUDWIG_RELEASE}", "ray[default]==" + version("ray"), "xgboost-cpu<3.5", sep="\n")
print("tenacity", "pytest", "pytest-timeout", sep="\n")  # for the command and the tests
'; grep -v xgboost python-lib/dku_ray_ml/cluster/requirements.txt)
if [ "$(cat "$prefix/packages.txt" 2>/dev/null)" = "$packages" ]; then
  exit
fi

# The usual builds of PyTorch bring several gigabytes of CUDA.
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.12 'pytorch-cpu>=2.11' 'torchvision=*=cpu*'
# Ludwig imports torchaudio, and only audio uses it. conda-forge has no build of it for this PyTorch, so an older one stands in.
micromamba install --yes --quiet --prefix "$prefix" --channel conda-forge --no-deps 'torchaudio=2.10.0=cpu_py312*'
.venv/bin/uv pip install --quiet --python "$prefix/bin/python" --overrides <(echo torchaudio) --requirements <(echo "$packages")
# This PyTorch needs conda-forge's C++ library, and a package from pip would load the system's first.
echo 'import ctypes, sys; ctypes.CDLL(sys.prefix + "/lib/libstdc++.so.6")' >"$prefix/lib/python3.12/site-packages/cpp_library.pth"
echo "$packages" >"$prefix/packages.txt"
