load("//tools/build:rules.bzl", "tenon_library")

package_group(
    name = "users",
    packages = [
        "//cli/...",
        "//formats/...",
        "//sdk/...",
        "//tests/...",
    ],
)

tenon_library(
    name = "mapped_file",
    srcs = ["mapped_file.cc"],
    hdrs = ["mapped_file.h"],
    visibility = [":users"],
    deps = ["//ffi"],
)

tenon_library(
    name = "confined_path",
    srcs = ["confined_path.cc"],
    hdrs = ["confined_path.h"],
    visibility = [":users"],
    deps = ["//compiler/ir"],
)

tenon_library(
    name = "atomic_file",
    srcs = ["atomic_file.cc"],
    hdrs = ["atomic_file.h"],
    visibility = [":users"],
    deps = ["//ffi"],
)
