load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "transforms",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["transforms.h"],
    ),
    hdrs = ["transforms.h"],
    visibility = ["//compiler:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//compiler/passes",
    ],
)
