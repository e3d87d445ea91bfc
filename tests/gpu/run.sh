#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: `run.sh [check | sanitize | benchmark | cudnn]...`; by default all four.
# The benchmark needs a python3 with torch, onnx, safetensors, numpy and ml_dtypes.
set -uo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tenon=$here/tenon/bin/tenon

# NVRTC takes most of the time, so each core gets a share of the operations.
check_each() {
  local parts
  parts=$(($(nproc) < 16 ? $(nproc) : 16))
  seq "$parts" | xargs -P "$parts" -I{} "$@" --part {} --of "$parts"
}

check() { check_each "$tenon" plugins check cuda; }
sanitize() {
  check_each compute-sanitizer --target-processes all --error-exitcode 1 \
    "$tenon" plugins check cuda --cases 3 --timeout 300
}
benchmark() { PYTHONPATH=$here python3 "$here/benchmark.py"; }
cudnn() {
  check_each "$tenon" plugins check cuda --backend-option cudnn=1 --only={attention,conv} &&
    PYTHONPATH=$here python3 "$here/benchmark.py" --cudnn
}

(($#)) || set -- check sanitize benchmark cudnn
status=0
for step in "$@"; do
  case $step in
    check | sanitize | benchmark | cudnn) "$step" || { status=1 && echo "FAILED: $step"; } ;;
    *) echo "usage: run.sh [check | sanitize | benchmark | cudnn]..." >&2 && exit 2 ;;
  esac
done
exit $status
