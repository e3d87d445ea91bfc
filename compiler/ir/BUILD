load("//tools/build:rules.bzl", "tenon_library")

PRIVATE = [
    "builder_state.h",
    "dead_code.h",
]

tenon_library(
    name = "ir",
    srcs = PRIVATE,
    hdrs = glob(
        ["*.h"],
        exclude = PRIVATE,
    ),
    joined_srcs = glob(["*.cc"]),
    visibility = ["//compiler:users"],
    deps = [
        "//abstract",
        "//effects",
        "//plugins:vocabulary",
        "@fmt",
    ],
)
