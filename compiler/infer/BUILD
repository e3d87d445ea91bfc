load("//tools/build:rules.bzl", "tenon_library")

_PUBLIC = [
    "specialise.h",
    "syntax.h",
]

tenon_library(
    name = "infer",
    srcs = glob(
        ["*.h"],
        exclude = _PUBLIC,
    ),
    hdrs = _PUBLIC,
    joined_srcs = glob(["*.cc"]),
    visibility = ["//compiler:users"],
    deps = [
        "//abstract",
        "//compiler/ir",
        "//compiler/numpy",
        "//compiler/ops",
        "//compiler/transforms",
        "@fmt",
    ],
)
