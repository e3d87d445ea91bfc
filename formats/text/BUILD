load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "text",
    srcs = glob(
        ["*.h"],
        exclude = [
            "text.h",
        ],
    ),
    hdrs = ["text.h"],
    joined_srcs = glob(["*.cc"]),
    visibility = ["//formats:users"],
    deps = [
        "//compiler/infer",
        "//compiler/ir",
        "//compiler/ops",
        "//formats:atomic_file",
        "//formats:confined_path",
        "//formats/tensors",
        "//formats/tensors:elements",
        "@fmt",
    ],
)
