load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "passes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//compiler:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
    ],
)
