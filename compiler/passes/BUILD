load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "passes",
    srcs = [
        "block_weights.h",
        "causality.h",
        "patterns.h",
        "quantised.h",
        "scatter_chains.h",
        "size_evidence.h",
        "state_layout.h",
        "unrolling.h",
        "update_chains.h",
    ],
    hdrs = [
        "hidden_values.h",
        "in_place.h",
        "independence.h",
        "pipeline.h",
        "rewriter.h",
        "state_axes.h",
    ],
    joined_srcs = glob(["*.cc"]),
    visibility = ["//compiler:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
    ],
)
