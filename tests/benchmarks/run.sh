#!/usr/bin/env bash
# The benchmark: installs the peers, exports the models that are missing, and runs compare.py.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=tools/setup.sh
source "$here/../../tools/setup.sh"
export TENON_MODELS=${TENON_MODELS:-$tenon_cache/models}
export TENON_EXPORTER=$tenon_cache/exporter
export OPENVINO_TELEMETRY_OPTOUT=1

"$here/../models/export.sh" gpt2 bert vit whisper-tiny resnet50-{fp16,qdq} mobilenet-qdq \
  minilm-{export,fp16,qint8,quint8} smollm2-{q4f16,genai,gguf} seeded-1b-gguf
TENON_LLAMA_CPP=$("$here/../models/llama_cpp.sh" llama-{bench,perplexity,server})
export TENON_LLAMA_CPP
if [[ " $* " == *" zoo "* ]]; then "$here/../models/export_zoo.sh"; fi
install_test_tools
install_python_packages "$here/packages.txt"
"$here/../../tools/bazel" run --config=release //tests/benchmarks:compare -- "$@"
