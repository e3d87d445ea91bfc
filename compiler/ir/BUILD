load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "ir",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//compiler:users"],
    deps = [
        "//abstract",
        "//effects",
        "//plugins:vocabulary",
        "@fmt",
    ],
)
