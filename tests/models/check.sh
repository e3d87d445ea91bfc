#!/usr/bin/env bash
# Exports every model that is missing, and compares all of them with ONNX Runtime.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/setup.sh
source tools/setup.sh
export TENON_MODELS=${TENON_MODELS:-$tenon_cache/models}

tests/models/export.sh
tests/models/export_zoo.sh
TENON_LLAMA_CPP=$(tests/models/llama_cpp.sh)
export TENON_LLAMA_CPP
tools/bazel test --config=full --test_env=TENON_MODELS --test_env=TENON_LLAMA_CPP \
  --nocache_test_results --local_test_jobs=1 \
  //tests/models:published_test //tests/models:exported_test //tests/models:fallbacks_test \
  //tests/models:language_test //tests/models:zoo_test "$@"
tools/bazel build //python
PYTHONPATH=.:bazel-bin/python/site "$tenon_cache/exporter/bin/python" -B -m pytest -q -p no:cacheprovider \
  tests/models/gradients_test.py tests/models/checkpoints_test.py
