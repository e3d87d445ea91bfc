load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_library", "tenon_plugin")

tenon_library(
    name = "device",
    srcs = [
        "api.h",
        "device.cc",
        "program.cc",
        "program.h",
        "queue.cc",
        "queue.h",
    ],
    hdrs = ["device.h"],
    copts = QUICK_COPTS,
    visibility = ["//tests/gpu:__pkg__"],
    deps = [
        "//backends/gpu",
        "//plugins:kit",
        "@clblast",
    ],
)

tenon_plugin(
    name = "tenon_opencl",
    srcs = ["plugin.cc"],
    copts = QUICK_COPTS,
    visibility = ["//visibility:public"],
    deps = [
        ":device",
        "//backends/gpu",
    ],
)

filegroup(
    name = "where_it_builds",
    srcs = select({
        "@clblast//:found": [":tenon_opencl"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
