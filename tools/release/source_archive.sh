#!/usr/bin/env bash
# source_archive.sh NAME OUTPUT FILE...: a Bazel repository with one library and the siblings that
# it needs, in the folder tenon-NAME-VERSION. The same files always give the same bytes.
set -euo pipefail
name=$1 output=$2
shift 2
version_file=$(printf '%s\n' "$@" | grep -E "(^|/)$name/VERSION$")
root=${version_file%"$name/VERSION"}
folder=tenon-$name-$(tr -cd 0-9. <"$version_file")

printf '%s\n' "${@#"$root"}" | LC_ALL=C sort -u |
  tar --create --directory="${root:-.}" --dereference --hard-dereference --transform="s,^,$folder/," \
    --mtime=2000-01-01Z --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX --files-from=- |
  gzip --no-name >"$output"
