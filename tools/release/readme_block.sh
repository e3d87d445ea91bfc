#!/usr/bin/env bash
# readme_block.sh README LANGUAGE N SOURCE OUTPUT: copies the Nth block in that language to SOURCE,
# and the block after it to OUTPUT if that is marked `text`.
set -euo pipefail
: >"$5"
awk -v language="$2" -v wanted="$3" -v source="$4" -v output="$5" '
  /^```/ && inside { inside = 0; file = ""; next }
  /^```/ {
    inside = 1
    if (follows && $1 == "```text") file = output
    follows = $1 == "```" language && ++seen == wanted
    if (follows) { file = source; printf "#line %d \"%s\"\n", NR + 1, FILENAME > file }
    next
  }
  file { print > file }
  END {
    if (seen >= wanted) exit
    printf "error: %s has no %s block number %d\n", FILENAME, language, wanted > "/dev/stderr"
    exit 1
  }
' "$1"
