load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "planning",
    hdrs = glob(["*.h"]),
    copts = ["-fvisibility=hidden"],
    joined_srcs = glob(["*.cc"]),
    visibility = ["//backends:__subpackages__"],
    deps = ["//plugins:kit"],
)
