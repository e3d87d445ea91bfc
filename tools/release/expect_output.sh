#!/usr/bin/env bash
# expect_output.sh PROGRAM FILE: the program must succeed, and print FILE unless that is empty.
set -euo pipefail
if [[ -s $2 ]]; then "$1" | diff -u "$2" -; else "$1"; fi
