#!/usr/bin/env bash
# Exports the zoo's models that are missing, or those named, into $TENON_MODELS/zoo.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=tools/setup.sh
source "$here/../../tools/setup.sh"
# shellcheck source=tests/models/exporter.sh
source "$here/exporter.sh"

# They lie apart, so that the other models are exported without them.
packages=$tenon_cache/zoo
install_zoo() {
  "$exporter/bin/pip" install -q --no-compile --no-deps --upgrade --target "$packages" \
    -r "$here/zoo-packages.txt"
}

once_for "$here/zoo-packages.txt" install_zoo
PYTHONPATH=$here/../..:$packages "$exporter/bin/python" "$here/export_zoo.py" \
  "${TENON_MODELS:-$tenon_cache/models}/zoo" "$@"
