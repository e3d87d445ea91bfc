#!/usr/bin/env bash
# Runs libraries that are written for ONNX Runtime on both it and Tenon, and prints their speeds.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/setup.sh
source tools/setup.sh
# shellcheck source=tests/models/exporter.sh
source tests/models/exporter.sh
export TENON_MODELS=${TENON_MODELS:-$tenon_cache/models}

packages=tests/applications/packages.txt
once_for "$packages" "$exporter/bin/pip" install -q --no-compile -r "$packages" -r "$exporter_packages"
tests/models/export.sh distilgpt2
tools/bazel build //python
PYTHONPATH=.:bazel-bin/python/site "$exporter/bin/python" -B -m pytest -q -s --tb=short \
  -p no:cacheprovider tests/applications "$@"
