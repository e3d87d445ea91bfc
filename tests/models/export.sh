#!/usr/bin/env bash
# Exports the models that are missing, or those named, into $TENON_MODELS. PyTorch and Optimum get an
# environment of their own, since they are large and pin other versions than the toolchain does.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=tools/setup.sh
source "$here/../../tools/setup.sh"
exporter=$tenon_cache/exporter

install_exporter() {
  "$TENON_TOOLCHAIN/bin/python" -m venv "$exporter" &&
    "$exporter/bin/pip" install -q --no-compile -r "$here/exporter-packages.txt"
}

# This builder needs a newer transformers than Optimum allows, so it lies apart.
export TENON_GENAI=$tenon_cache/genai
install_genai() {
  "$exporter/bin/pip" install -q --no-compile --no-warn-conflicts --upgrade --target "$TENON_GENAI" \
    -r "$here/genai-packages.txt"
}

install_build_tools
once_for "$here/exporter-packages.txt" install_exporter
if [[ $# == 0 || $* == *genai* ]]; then once_for "$here/genai-packages.txt" install_genai; fi
PYTHONPATH=$here/../.. "$exporter/bin/python" "$here/export.py" "${TENON_MODELS:-$tenon_cache/models}" "$@"
