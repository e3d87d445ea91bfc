# shellcheck shell=bash
# Installs the toolchain. Sourced by tools/bazel and .ci/run; each step returns at once when it has
# nothing to do.

tenon_tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tenon_cache=${TENON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon}
export TENON_TOOLCHAIN=$tenon_cache/toolchain
mkdir -p "$tenon_cache"

install_debian_packages() {
  local installed missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "tenon: this is not Debian or Ubuntu, so provide these yourself: $*" >&2
    return
  fi
  installed=$(dpkg-query -W -f='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "tenon: installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get -qq update >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# once_for LIST COMMAND...: runs the command unless it has already succeeded for this very list.
once_for() {
  local stamp
  stamp=$TENON_TOOLCHAIN/.installed-$(sha256sum <"$1" | cut -c1-16)
  [[ -e $stamp ]] && return
  (
    flock 9
    [[ -e $stamp ]] && exit
    echo "tenon: installing $(basename "$1") into $TENON_TOOLCHAIN" >&2
    "${@:2}" >&2 && touch "$stamp"
  ) 9>"$tenon_cache/setup.lock"
}

# solve_conda_packages LIST PREFIX [--no-deps]
solve_conda_packages() {
  local conda verb=create
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    { [[ -n ${TENON_PYTHON:-} ]] || install_debian_packages python3-venv; } &&
      "${TENON_PYTHON:-python3}" -m venv "$tenon_cache/rattler" &&
      "$tenon_cache/rattler/bin/pip" install -q py-rattler==0.30.0 &&
      "$tenon_cache/rattler/bin/python" "$tenon_tools/install_with_rattler.py" "$@"
    return
  fi
  [[ -d $2/conda-meta ]] && verb=install
  "$conda" "$verb" -y -q -p "$2" --override-channels -c conda-forge --file "$1" "${@:3}"
}

# unpack_debian_packages PREFIX ARCHITECTURE PACKAGE...: gives the prefix their include/ and lib/.
# The system's own packages and lists are left alone.
unpack_debian_packages() {
  local work apt
  work=$(mktemp -d)
  apt=(apt-get -qq -o "Dir::State::Lists=$work" -o "Dir::Cache=$work" -o Debug::NoLocking=1
    -o APT::Sandbox::User=root -o "APT::Architecture=$2" -o "APT::Architectures=$2")
  mkdir -p "$work/partial" "$1/include" "$1/lib" &&
    "${apt[@]}" update && (cd "$work" && "${apt[@]}" download "${@:3}") &&
    find "$work" -name '*.deb' -exec dpkg -x {} "$work/root" \; &&
    cp -a "$work"/root/usr/include/* "$1/include" &&
    find "$work/root" -path '*-linux-gnu/*' -name '*.h' -exec cp -t "$1/include" {} + &&
    find "$work/root" -name 'lib*.so*' -lname '/*' -delete &&
    find "$work/root" \( -name 'lib*.so*' -o -name '*_pic.a' \) -exec cp -at "$1/lib" {} + &&
    rm -r "$work"
}

install_conda_tools() {
  once_for "$tenon_tools/conda-packages.txt" solve_conda_packages "$tenon_tools/conda-packages.txt" "$TENON_TOOLCHAIN"
  local list
  list=$tenon_tools/conda-packages-$(uname -m).txt
  [[ ! -e $list ]] || once_for "$list" solve_conda_packages "$list" "$TENON_TOOLCHAIN"
}

install_build_tools() {
  local packages
  mapfile -t packages <"$tenon_tools/apt-packages.txt"
  install_debian_packages "${packages[@]}"
  install_conda_tools
}

install_python_packages() {
  once_for "$1" "$TENON_TOOLCHAIN/bin/python" -m pip install -q --no-compile \
    --root-user-action=ignore -r "$@"
}

install_test_tools() {
  local packages
  mapfile -t packages <"$tenon_tools/apt-test-packages.txt"
  install_debian_packages "${packages[@]}"
  install_python_packages "$tenon_tools/python-packages.txt"
  # Tests read only the model files of these, so what they import, such as PyTorch, is left out.
  install_python_packages "$tenon_tools/python-data-packages.txt" --no-deps
}
