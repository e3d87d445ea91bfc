#!/bin/sh
# Runs the package's `tenon` command from the folder in which Bazel was called.
export PYTHONPATH="$PWD/python/site" PYTHONPYCACHEPREFIX="$TENON_TOOLCHAIN/pycache"
cd "${BUILD_WORKING_DIRECTORY:-.}" && exec "${TENON_TOOLCHAIN:?run this through tools/bazel}/bin/python" -P -m tenon "$@"
