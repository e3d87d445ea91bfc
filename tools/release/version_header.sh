#!/usr/bin/env bash
# version_header.sh NAME VERSION_FILE [SIBLING LOWEST BEYOND]...: prints tenon/NAME/version.h.
set -euo pipefail

# Sets major, minor, patch and number from a semantic version, which may have space around it.
parse() {
  local part='(0|[1-9][0-9]{0,2})'
  if [[ ! $1 =~ ^[[:space:]]*$part\.$part\.$part[[:space:]]*$ ]]; then
    echo "error: $2 must be MAJOR.MINOR.PATCH, each below 1000, not '$1'" >&2
    exit 1
  fi
  major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]} patch=${BASH_REMATCH[3]}
  number=$((major * 1000000 + minor * 1000 + patch))
}

name=$1 macro=TENON_${1^^}_VERSION
parse "$(<"$2")" "$2"
version=$major.$minor.$patch
shift 2

cat <<END
// The version of tenon::$name, generated from its VERSION file. For C and C++.
#ifndef ${macro}_H_
#define ${macro}_H_

#define $macro "$version"
#define ${macro}_MAJOR $major
#define ${macro}_MINOR $minor
#define ${macro}_PATCH $patch
#define ${macro}_NUMBER $number  // major * 1000000 + minor * 1000 + patch

#ifdef __cplusplus
namespace tenon::$name {
inline constexpr char version[] = $macro;
}
#endif
END

while (($#)); do
  found=TENON_${1^^}_VERSION
  parse "$2" "the lowest version of $1" && lowest=$number
  parse "$3" "the version limit of $1"
  cat <<END

#include <assert.h>

#include "tenon/$1/version.h"
static_assert(${found}_NUMBER >= $lowest && ${found}_NUMBER < $number,
              "$name $version needs $1 >=$2 <$3, but found $1 " $found);
END
  shift 3
done
printf '\n#endif\n'
