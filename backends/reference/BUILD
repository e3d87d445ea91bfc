load("//tools/build:rules.bzl", "tenon_library", "tenon_plugin")

tenon_library(
    name = "kernels",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "plugin.cc",
        ],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-fvisibility=hidden"],
    visibility = ["//tests/backends:__pkg__"],
    deps = ["//plugins:kit"],
)

tenon_plugin(
    name = "tenon_reference",
    srcs = ["plugin.cc"],
    visibility = ["//visibility:public"],
    deps = [":kernels"],
)
