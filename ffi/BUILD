load("//tools/build:rules.bzl", "tenon_library")
load("//tools/release:release.bzl", "readme_example", "release")

package(default_visibility = ["//ffi/tests:__pkg__"])

NATIVE_HEADER = "include/tenon/ffi/native.h"

TVM_HEADER = "include/tenon/ffi/tvm.h"

tenon_library(
    name = "ffi",
    hdrs = glob(
        ["include/**/*.h"],
        exclude = [
            NATIVE_HEADER,
            TVM_HEADER,
        ],
    ),
    linkopts = ["-ldl"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "@dlpack",
    ],
)

tenon_library(
    name = "native",
    srcs = [":native_sources"],
    hdrs = [NATIVE_HEADER],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":ffi",
        "@libffi",
    ],
)

tenon_library(
    name = "tvm",
    srcs = glob(["src/tvm/*"]),
    hdrs = [TVM_HEADER],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [":ffi"],
)

filegroup(
    name = "native_sources",
    srcs = glob(["src/*"]),
)

release(
    libraries = {
        "ffi": ":ffi",
        "ffi_native": ":native",
        "ffi_tvm": ":tvm",
    },
    system_libraries = {
        "ffi": ["dl"],
        "ffi_native": ["ffi"],
    },
)

readme_example(
    name = "readme_c",
    language = "c",
    deps = [":ffi"],
)

readme_example(
    name = "readme_native",
    index = 3,
    deps = [":native"],
)

readme_example(
    name = "readme_calls",
    index = 2,
    deps = [":ffi"],
)
