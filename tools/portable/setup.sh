# shellcheck shell=bash
# Sourced by tools/bazel for a release: a compiler for glibc 2.28, and the headers of every optional
# backend. All of it goes into the cache, and nothing into the system.

portable=${tenon_cache:?}/portable
portable_lists=${tenon_tools:?}/portable
portable_tools=$portable/compiler/bin/x86_64-conda-linux-gnu

# The compiler would write its own folder into each binary's search path.
install_portable_compiler() {
  solve_conda_packages "$portable_lists/compiler-packages.txt" "$portable/compiler" &&
    sed -i -E "s,-rpath +$portable/compiler/lib,,g" "$portable"/compiler/lib/gcc/*/*/specs
}

install_vendor_headers() {
  solve_conda_packages "$portable_lists/header-packages.txt" "$portable/vendors" --no-deps &&
    cp "$portable"/vendors/include/cudnn*.h "$portable/vendors/targets/x86_64-linux/include"
}

# conda-forge's needs a newer C++ runtime than manylinux allows.
install_portable_tbb() {
  "$TENON_TOOLCHAIN/bin/python" -m pip install -q --root-user-action=ignore --no-deps --ignore-installed \
    --prefix "$portable/libraries" -r "$portable_lists/python-packages.txt" &&
    ln -sf libtbb.so.12 "$portable/libraries/lib/libtbb.so"
}

once_for "$portable_lists/compiler-packages.txt" install_portable_compiler
once_for "$portable_lists/header-packages.txt" install_vendor_headers
once_for "$portable_lists/python-packages.txt" install_portable_tbb
# Elsewhere, Bazel downloads their sources.
if command -v apt-get >/dev/null; then
  # shellcheck disable=SC2046
  once_for "$portable_lists/debian-packages.txt" \
    unpack_debian_packages "$portable/libraries" amd64 $(<"$portable_lists/debian-packages.txt")
fi

# shellcheck disable=SC2034
portable_flags=(
  --define=tenon_build=portable --repo_env=TENON_PORTABLE=1
  --linkopt=-pthread --linkopt=-ldl # They are still apart from libc in glibc 2.28.
  "--repo_env=CC=$portable_tools-gcc" "--repo_env=AR=$portable_tools-ar"
  "--repo_env=TENON_PREFIX_PATH=$portable/libraries:$portable/compiler"
  "--repo_env=CUDA_HOME=$portable/vendors/targets/x86_64-linux"
  "--repo_env=CLBLAST_HOME=$portable/vendors" "--repo_env=MPI_HOME=$portable/vendors"
)
