"""What Tenon takes from outside. Bazel looks for a library only when a target needs it."""

load(":installed_library.bzl", "installed_library")
load(":offline_rules.bzl", "offline_rules")
load(":optional_library.bzl", "optional_library")

LIBRARIES = {
    "cli11": dict(headers = ["CLI"]),
    "dlpack": dict(headers = ["dlpack"]),
    "eigen": dict(headers = ["eigen3/Eigen", "eigen3/unsupported"]),
    "fmt": dict(headers = ["fmt"], header_only_define = "FMT_HEADER_ONLY", library = ["libfmt.so", "libfmt.a"]),
    "gtest": dict(
        aliases = ["gtest_main"],
        headers = ["gmock", "gtest"],
        linkopts = ["-lgmock", "-lgtest_main", "-lgtest", "-pthread"],
    ),
    "json": dict(headers = ["nlohmann"]),
    "libffi": dict(headers = ["ffi.h", "ffitarget.h"], library = ["libffi_pic.a", "libffi.a", "libffi.so"]),
    "minizip": dict(
        deps = [Label("@zlib")],
        headers = ["minizip"],
        library = ["libminizip.so"],
        source_files = ["minizip/ioapi.c", "minizip/zip.c"],
        source_folder = "zlib-1.3.1/contrib",
        source_sha256 = "9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23",
        source_url = "https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz",
    ),
    "protozero": dict(
        headers = ["protozero"],
        source_folder = "protozero-1.7.1/include",
        source_sha256 = "27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99",
        source_url = "https://github.com/mapbox/protozero/archive/v1.7.1.tar.gz",
    ),
    "python": dict(headers = ["python3.*/"]),
    "tbb": dict(headers = ["oneapi", "tbb"], library = ["libtbb.so"]),
    "tvm_ffi": dict(
        headers = ["../lib/python3.11/site-packages/tvm_ffi/include/" + name for name in ("dlpack", "tvm")],
        library = ["python3.11/site-packages/tvm_ffi/lib/libtvm_ffi.so"],
    ),
    "xbyak": dict(
        headers = ["xbyak"],
        source_folder = "xbyak-7.37",
        source_sha256 = "eb66c5d23d3983dd855cb230e0dcb02fa24307bdfa826844ec94491a344aacaf",
        source_url = "https://github.com/herumi/xbyak/archive/v7.37.tar.gz",
    ),
    "xxhash": dict(headers = ["xxhash.h"]),
    "zlib": dict(headers = ["zconf.h", "zlib.h"], library = ["libz.so"]),
}

OPTIONAL_LIBRARIES = {
    "clblast": dict(
        variable = "CLBLAST_HOME",
        markers = ["clblast.h", "CL/cl.h"],
        headers = ["clblast.h", "CL/**"],
        linkopts = ["-L{prefix}/lib", "-lclblast", "-lOpenCL"],
    ),
    # The plugin loads CUDA's libraries itself.
    "cuda": dict(
        variable = "CUDA_HOME",
        prefixes = ["/usr/local/cuda"],
        markers = ["cuda.h", "cublasLt.h", "nvrtc.h"],
        headers = ["*.h", "*.hpp", "crt/**", "nv/**"],
        linkopts = ["-Wl,--enable-new-dtags,-rpath,{prefix}/lib64"],
    ),
    "mpi": dict(
        variable = "MPI_HOME",
        prefixes = ["/usr/local", "/usr/lib/{multiarch}/openmpi", "/usr"],
        markers = ["mpi.h"],
        headers = ["*.h"],
        linkopts = ["-L{prefix}/lib", "-lmpi"],
    ),
    "openblas": dict(
        variable = "OPENBLAS_HOME",
        markers = ["{multiarch}/openblas_config.h"],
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
