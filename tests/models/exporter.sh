# shellcheck shell=bash
# Sourced after tools/setup.sh. PyTorch and Optimum get an environment of their own, since they are
# large and pin other versions than the toolchain does.
exporter=${tenon_cache:?}/exporter
exporter_packages=$(dirname "${BASH_SOURCE[0]}")/exporter-packages.txt

install_exporter() {
  "$TENON_TOOLCHAIN/bin/python" -m venv "$exporter" &&
    "$exporter/bin/pip" install -q --no-compile -r "$exporter_packages"
}

install_build_tools
once_for "$exporter_packages" install_exporter
