"""What Tenon takes from outside. Bazel looks for a library only when a target needs it."""

load(":installed_library.bzl", "installed_library")
load(":offline_rules.bzl", "offline_rules")
load(":optional_library.bzl", "optional_library")

LIBRARIES = {
    "benchmark": dict(headers = ["benchmark"], linkopts = ["-lbenchmark", "-pthread"]),
    "cli11": dict(headers = ["CLI"]),
    "dlpack": dict(from_conda = True, headers = ["dlpack"]),
    "eigen": dict(from_conda = True, headers = ["eigen3/Eigen", "eigen3/unsupported"]),
    "fmt": dict(headers = ["fmt"], libraries = ["libfmt.so.9"]),
    "gtest": dict(headers = ["gmock", "gtest"], linkopts = ["-lgmock", "-lgtest_main", "-lgtest", "-pthread"]),
    "json": dict(headers = ["nlohmann"]),
    "libffi": dict(headers = ["ffi.h", "ffitarget.h"], libraries = ["libffi_pic.a"]),
    "minizip": dict(headers = ["minizip"], libraries = ["libminizip.so.1"], linkopts = ["-lz"]),
    "protozero": dict(headers = ["protozero"]),
    "python": dict(from_conda = True, headers = ["python3.11"]),
    "tbb": dict(from_conda = True, headers = ["oneapi", "tbb"], libraries = ["libtbb.so.12"]),
    "tvm_ffi": dict(
        from_conda = True,
        headers = ["../lib/python3.11/site-packages/tvm_ffi/include/" + name for name in ("dlpack", "tvm")],
        libraries = ["python3.11/site-packages/tvm_ffi/lib/libtvm_ffi.so"],
    ),
    "xxhash": dict(headers = ["xxhash.h"]),
}

OPTIONAL_LIBRARIES = {
    "clblast": dict(
        variable = "CLBLAST_HOME",
        markers = ["clblast.h", "CL/cl.h"],
        headers = ["clblast.h", "CL/**"],
        linkopts = ["-L{prefix}/lib", "-lclblast", "-lOpenCL"],
    ),
    # The plugin loads CUDA's libraries itself, and looks for them here last.
    "cuda": dict(
        variable = "CUDA_HOME",
        prefixes = ["/usr/local/cuda"],
        markers = ["cuda.h", "cublasLt.h", "nvrtc.h"],
        headers = ["*.h", "*.hpp", "crt/**", "nv/**"],
        linkopts = ["-Wl,--enable-new-dtags,-rpath,{prefix}/lib64"],
    ),
    "mpi": dict(
        variable = "MPI_HOME",
        prefixes = ["/usr/local", "/usr/lib/x86_64-linux-gnu/openmpi"],
        markers = ["mpi.h"],
        headers = ["*.h"],
        linkopts = ["-L{prefix}/lib", "-lmpi"],
    ),
    "openblas": dict(
        variable = "OPENBLAS_HOME",
        markers = ["x86_64-linux-gnu/openblas_config.h"],
        linkopts = ["-lopenblas"],
    ),
}

def tenon_dependencies():
    """Declares every repository that Tenon uses and the workspace has not declared itself."""
    offline_rules()
    for name, library in LIBRARIES.items():
        if not native.existing_rule(name):
            installed_library(name = name, target = name, **library)
    for name, library in OPTIONAL_LIBRARIES.items():
        if not native.existing_rule(name):
            optional_library(name = name, target = name, **library)
