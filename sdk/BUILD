load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_binary", "tenon_library", "tenon_test")
load("//tools/install:install.bzl", "install_files")
load("//tools/release:release.bzl", "version")

version()

tenon_library(
    name = "sdk",
    visibility = ["//visibility:public"],
    deps = [":internal"],
)

tenon_library(
    name = "api",
    hdrs = glob(["include/**/*.h"]),
    strip_include_prefix = "include",
    deps = [
        ":version",
        "//abstract",
        "//ffi",
    ],
)

tenon_library(
    name = "internal",
    srcs = glob(["src/*.cc"]),
    hdrs = glob([
        "src/*.h",
        "tracing/*.h",
    ]),
    joined_srcs = glob(["tracing/*.cc"]),
    visibility = [
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":api",
        "//compiler/numpy",
        "//compiler/passes",
        "//compiler/transforms",
        "//effects",
        "//formats:atomic_file",
        "//formats/cache",
        "//formats/checkpoints",
        "//formats/onnx",
        "//formats/tensors",
        "//formats/tensors:convert",
        "//formats/text",
        "//runtime",
        "@json",
    ],
    alwayslink = True,
)

# The SDK for C++ and, as packed functions, for C and Python. The number is VERSION's first.
tenon_binary(
    name = "libtenon.so.1",
    srcs = glob(["packed/*"]),
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libtenon.so.1",
        "-Wl,-rpath,$$ORIGIN",
    ],
    linkshared = True,
    deps = [":internal"],
)

# The same interface as :sdk, linked at run time, which keeps a test or an example small.
tenon_library(
    name = "shared",
    srcs = [":libtenon.so.1"],
    visibility = [
        "//docs:__pkg__",
        "//examples:__subpackages__",
        "//tests:__subpackages__",
    ],
    # Bazel moves the library, which can then no longer find the last three by itself.
    deps = [
        ":api",
        "@fmt",
        "@minizip",
        "@tbb",
    ],
)

filegroup(
    name = "headers",
    srcs = glob(["include/**"]) + [":version_header"],
)

install_files(
    name = "installed",
    files = {
        ":headers": "include/",
        ":libtenon.so.1": "lib/",
    },
    visibility = ["//:__pkg__"],
)

[tenon_test(
    name = name,
    srcs = ["tests/{}.cc".format(name)],
    plugins = CPU_PLUGINS,
    deps = [":shared"],
) for name in [
    "containers_test",
    "threads_test",
    "tracing_test",
]]

tenon_test(
    name = "faults_test",
    srcs = ["tests/faults_test.cc"],
    plugins = CPU_PLUGINS + ["//tests/backends:opaque"],
    deps = [
        ":shared",
        "//tests/faults:allocations",
    ],
)
