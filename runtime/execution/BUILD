load("//tools/build:rules.bzl", "tenon_library")

# Running a plan.
tenon_library(
    name = "execution",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:users"],
    deps = [
        "//runtime/planning",
        "//runtime/state",
    ],
)
