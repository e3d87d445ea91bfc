load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//compiler:users"],
    deps = [
        "//abstract",
        "//compiler/ir",
    ],
)
