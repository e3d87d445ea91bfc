load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "transforms",
    srcs = glob(
        ["*.h"],
        exclude = ["transforms.h"],
    ),
    hdrs = ["transforms.h"],
    joined_srcs = glob(["*.cc"]),
    visibility = ["//compiler:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//compiler/passes",
    ],
)
