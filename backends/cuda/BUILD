load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_library", "tenon_plugin")

tenon_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "libraries.cc",
    ],
    hdrs = [
        "compiler.h",
        "libraries.h",
    ],
    copts = QUICK_COPTS,
    visibility = ["//tests/gpu:__pkg__"],
    deps = [
        "//plugins:kit",
        "@cuda",
    ],
)

tenon_plugin(
    name = "tenon_cuda",
    srcs = [
        "blas.cc",
        "blas.h",
        "context.cc",
        "context.h",
        "launcher.cc",
        "launcher.h",
        "plugin.cc",
        "queue.cc",
        "queue.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":compiler",
        "//backends/gpu",
        "//plugins:kit",
    ],
)

filegroup(
    name = "where_it_builds",
    srcs = select({
        "@cuda//:found": [":tenon_cuda"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
