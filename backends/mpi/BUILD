load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_plugin")

tenon_plugin(
    name = "tenon_mpi",
    srcs = ["plugin.cc"],
    copts = QUICK_COPTS,
    visibility = ["//visibility:public"],
    deps = [
        "//plugins:kit",
        "@mpi",
    ],
)

filegroup(
    name = "where_it_builds",
    srcs = select({
        "@mpi//:found": [":tenon_mpi"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
