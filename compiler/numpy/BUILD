load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "numpy",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(["*.cc"]),
    visibility = ["//compiler:users"],
    deps = [
        "//abstract",
        "//compiler/ir",
        "//compiler/ops",
    ],
)
