load("//tools/build:rules.bzl", "tenon_binary", "tenon_library")

tenon_library(
    name = "command",
    hdrs = [
        "arguments.h",
        "command.h",
    ],
    deps = ["//sdk"],
)

tenon_binary(
    name = "tenon",
    srcs = ["main.cc"],
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":command",
        "//sdk",
        "@cli11",
    ],
)
