load("//tools/build:rules.bzl", "tenon_library")
load("//tools/release:release.bzl", "version")

version(name = "sdk")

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
    name = "sdk",
    visibility = ["//visibility:public"],
    deps = [":api"],
)

tenon_library(
    name = "inspect",
    hdrs = ["inspect.h"],
    visibility = [
        "//cli:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":sdk",
        "//compiler/ir",
        "//plugins",
    ],
)
