load("//tools/build:rules.bzl", "tenon_library")

# Running a plan.
tenon_library(
    name = "execution",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(["*.cc"]),
    visibility = ["//runtime:users"],
    deps = [
        "//runtime/planning",
        "//runtime/state",
    ],
)
