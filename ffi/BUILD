load("//tools/build:rules.bzl", "tenon_library")
load("//tools/release:release.bzl", "release")

tenon_library(
    name = "ffi",
    hdrs = glob(["include/**/*.h"]),
    linkopts = ["-ldl"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "@dlpack",
    ],
)

release(
    name = "ffi",
    libraries = {"ffi": ":ffi"},
    system_libraries = {"ffi": ["dl"]},
)
