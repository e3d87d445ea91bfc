load("//tools/build:rules.bzl", "tenon_library")

# The contents of refs, and the undoing of changes to them.
tenon_library(
    name = "state",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:users"],
    deps = [
        "//effects",
        "//runtime/host",
    ],
)
