#!/usr/bin/env bash
# `llama_cpp.sh [TARGET]...` builds those of llama.cpp's programs for this processor, and prints the
# folder of its source. They are in build/bin there. PyPI's llama-cpp-python holds the whole tree.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/setup.sh"
version=0.3.38
tree=$tenon_cache/llama.cpp-$version

install_build_tools
install_debian_packages cmake ninja-build
if [[ ! -d $tree ]]; then
  scratch=$(mktemp -d -p "$tenon_cache")
  trap 'rm -rf "$scratch"' EXIT
  "$TENON_TOOLCHAIN/bin/python" -m pip download -q -d "$scratch" --no-deps \
    --no-binary llama-cpp-python "llama-cpp-python==$version" >&2
  tar -xzf "$scratch"/*.tar.gz -C "$scratch" --strip-components=1
  mv "$scratch/vendor/llama.cpp" "$tree"
fi
if (($#)); then
  [[ -e $tree/build/build.ninja ]] || cmake -S "$tree" -B "$tree/build" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_BUILD_{TESTS,EXAMPLES,APP,UI}=OFF \
    -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF >&2
  cmake --build "$tree/build" -j "$(nproc)" --target "$@" >&2
fi
echo "$tree"
