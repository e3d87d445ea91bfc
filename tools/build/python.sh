#!/bin/sh
# Runs the toolchain's Python from the runfiles folder, so that modules import by their path.
export PYTHONPATH="$PWD:$PWD/python/site" PYTHONPYCACHEPREFIX="$TENON_TOOLCHAIN/pycache"
export PYTEST_ADDOPTS="${XML_OUTPUT_FILE:+--junitxml=$XML_OUTPUT_FILE}"
exec "${TENON_TOOLCHAIN:?run this through tools/bazel}/bin/python" "$@"
