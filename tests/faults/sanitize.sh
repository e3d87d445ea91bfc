#!/usr/bin/env bash
# `sanitize.sh fuzz [SECONDS]` fuzzes each reader under ASan and UBSan, for ten minutes by default.
# What compiles is run on `cpu` and on `reference`. Each finding is left in the folder `findings`.
# `sanitize.sh threads` runs sessions on many threads under TSan.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/setup.sh
source tools/setup.sh
install_build_tools
install_test_tools

fuzz() {
  local corpus=$tenon_cache/corpus findings=$tenon_cache/findings
  install_debian_packages clang libclang-rt-dev
  tools/bazel build --config=fuzz //tests/faults:fuzzer //backends/cpu:tenon_cpu \
    //backends/reference:tenon_reference
  PYTHONPATH=. "$TENON_TOOLCHAIN/bin/python" tests/faults/seeds.py "$corpus"
  TENON_PLUGIN_PATH=$(realpath bazel-bin/backends/cpu):$(realpath bazel-bin/backends/reference)
  export TENON_PLUGIN_PATH ASAN_OPTIONS=allocator_may_return_null=1
  rm -rf "$findings" && mkdir "$findings"
  printf '%s\n' onnx text gguf tensors state | xargs -P "$(nproc)" -I{} env READER={} \
    "$(realpath bazel-bin/tests/faults/fuzzer)" "$corpus/{}" -max_total_time="$1" -max_len=4096 \
    -timeout=30 -rss_limit_mb=6000 -malloc_limit_mb=1000000 -artifact_prefix="$findings/{}-" \
    -fork=1 -ignore_crashes=1 -report_slow_units=30 || true
  ! find "$findings" -type f | grep .
}

case ${1:-} in
  fuzz) fuzz "${2:-600}" ;;
  threads) tools/bazel test --config=tsan //sdk:threads_test ;;
  *) echo "usage: sanitize.sh fuzz [SECONDS] | threads" >&2 && exit 2 ;;
esac
