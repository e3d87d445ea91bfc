#!/usr/bin/env bash
# install.sh TREE PREFIX: copies the assembled tree into PREFIX, as real files.
set -euo pipefail
if (($# != 2)) || [[ -z $2 || $2 == -* ]]; then
  echo "usage: tools/bazel run //:install -- PREFIX" >&2
  exit 2
fi
tree=$(realpath "$1")
cd "${BUILD_WORKING_DIRECTORY:-.}"
prefix=$(realpath --canonicalize-missing "$2")

# `install` replaces a file instead of writing into it, so a running copy is not disturbed.
find -L "$tree" -type f -printf '%P\0' | while read -rd '' file; do
  case $file in
    lib/libtenon.so) continue ;;
    bin/* | *.so | *.so.*) mode=755 ;;
    *) mode=644 ;;
  esac
  install -D --mode=$mode "$tree/$file" "$prefix/$file"
done
ln -sf libtenon.so.1 "$prefix/lib/libtenon.so"
echo "Installed Tenon in $prefix"
