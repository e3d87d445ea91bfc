load("//tools/build:rules.bzl", "tenon_library")

# All that is decided once for a model: placement, order, lifetimes and steps.
tenon_library(
    name = "planning",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(["*.cc"]),
    visibility = ["//runtime:users"],
    deps = [
        "//compiler/passes",
        "//runtime/host",
    ],
)
