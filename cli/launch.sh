#!/bin/sh
# launch.sh PREFIX ARGUMENT...: runs the command from the folder in which Bazel was called.
program=$(realpath "$1/bin/tenon")
shift
cd "${BUILD_WORKING_DIRECTORY:-.}" && exec "$program" "$@"
