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

install_build_tools
once_for "$here/exporter-packages.txt" install_exporter
"$exporter/bin/python" "$here/export.py" "${TENON_MODELS:-$tenon_cache/models}" "$@"
