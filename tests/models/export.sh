#!/usr/bin/env bash
# Exports the models that are missing, or those named, into $TENON_MODELS.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=tools/setup.sh
source "$here/../../tools/setup.sh"
# shellcheck source=tests/models/exporter.sh
source "$here/exporter.sh"

# This builder needs a newer transformers than Optimum allows, so it lies apart.
export TENON_GENAI=$tenon_cache/genai
install_genai() {
  "$exporter/bin/pip" install -q --no-compile --no-warn-conflicts --upgrade --target "$TENON_GENAI" \
    -r "$here/genai-packages.txt"
}

if [[ $# == 0 || $* == *genai* ]]; then once_for "$here/genai-packages.txt" install_genai; fi
PYTHONPATH=$here/../.. "$exporter/bin/python" "$here/export.py" "${TENON_MODELS:-$tenon_cache/models}" "$@"
