#!/usr/bin/env bash
# Builds other projects against the last commit. They run Bazel themselves, so it cannot run them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/setup.sh
source tools/setup.sh
install_build_tools
install_test_tools
install_debian_packages bubblewrap debootstrap fakeroot
exec "$TENON_TOOLCHAIN/bin/python" -B -m pytest -q --tb=short -p no:cacheprovider tests/downstream "$@"
