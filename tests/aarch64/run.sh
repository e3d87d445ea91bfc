#!/usr/bin/env bash
# Builds Tenon for aarch64, and runs the conformance check and a model under qemu.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/setup.sh
source tools/setup.sh
install_build_tools
install_debian_packages g++-aarch64-linux-gnu mold qemu-user

libraries=$tenon_cache/aarch64 list=tests/aarch64/debian-packages.txt
# shellcheck disable=SC2046
once_for $list unpack_debian_packages "$libraries" arm64 $(<$list)
ln -sf libz.so.1 "$libraries/lib/libz.so"

# Bazel has the compiler look for its linker in /usr/bin, so that must be one for all processors.
tools/bazel build //:prefix --keep_going --platforms=//tests/aarch64:linux --extra_toolchains=//tests/aarch64:toolchain \
  --platform_suffix=aarch64 --symlink_prefix=bazel-aarch64- --noshow_progress --copt=-Wno-psabi \
  --repo_env=CC=aarch64-linux-gnu-gcc --linkopt=-fuse-ld=mold \
  --repo_env=TENON_PREFIX_PATH="$libraries" \
  --repo_env=TENON_PORTABLE=1 --repo_env={CLBLAST,CUDA,MPI}_HOME="$libraries"

# on PROCESSOR ARGUMENT...
on() {
  qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries/lib" \
    bazel-aarch64-bin/prefix/bin/tenon "${@:2}"
}

# Each processor has the next set of instructions.
products=(--only={attention,conv,conv_integer,fused_matmul,matmul,matmul_blocks,matmul_integer,matmul_quantized})
on cortex-a53 plugins check cpu --cases 2 --timeout 300 &
plain=$!
for pair in neoverse-n1:neon_dot:int8 max:neon_bf16:int8 max:neon_bf16:bf16; do
  IFS=: read -r processor device precision <<<"$pair"
  on "$processor" plugins list | grep "$device" >/dev/null
  on "$processor" plugins check cpu --cases 4 --timeout 300 "${products[@]}" --backend-option "precision=$precision"
done
wait $plain
on max run examples/digits/digits.onnx -i examples/digits/seven.json --backend cpu | grep -F '[7]'
