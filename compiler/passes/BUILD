load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "passes",
    srcs = glob(["*.cc"]) + [
        "causality.h",
        "patterns.h",
        "unrolling.h",
    ],
    hdrs = [
        "pipeline.h",
        "rewriter.h",
    ],
    visibility = ["//compiler:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
    ],
)
