load("//tools/build:rules.bzl", "tenon_library")

# The host's side of the plugin ABI: graphs, backends, threads, memory and the folding of constants.
tenon_library(
    name = "host",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:users"],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//effects",
        "//ffi",
        "//plugins",
        "@tbb",
    ],
)
