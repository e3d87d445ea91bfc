load("//tools/build:rules.bzl", "tenon_library")

# The contents of refs, and the undoing of changes to them.
tenon_library(
    name = "state",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(["*.cc"]),
    visibility = ["//runtime:users"],
    deps = [
        "//effects",
        "//runtime/host",
    ],
)
