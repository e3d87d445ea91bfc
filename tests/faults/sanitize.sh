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
  fuzz_each() {
    printf '%s\n' onnx text gguf tensors state | xargs -P "$(nproc)" -I{} env READER={} \
      "$(realpath bazel-bin/tests/faults/fuzzer)" "$corpus/{}" -max_len=4096 -timeout=30 \
      -rss_limit_mb=6000 -malloc_limit_mb=1000000 -artifact_prefix="$findings/{}-" \
      -report_slow_units=30 -print_funcs=0 "$@"
  }
  # The first inputs alone, since the mode that goes on after a finding passes over those that fail.
  fuzz_each -runs=0
  fuzz_each -max_total_time="$1" -fork=1 -ignore_crashes=1 || true
  ! find "$findings" -type f | grep .
}

case ${1:-} in
  fuzz) fuzz "${2:-600}" ;;
  threads) tools/bazel test --config=tsan //sdk:threads_test ;;
  *) echo "usage: sanitize.sh fuzz [SECONDS] | threads" >&2 && exit 2 ;;
esac
