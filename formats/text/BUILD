load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "text",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "text.h",
        ],
    ),
    hdrs = ["text.h"],
    visibility = [
        "//cli:__pkg__",
        "//compiler:__subpackages__",
        "//formats:users",
        "//runtime:__subpackages__",
    ],
    deps = [
        "//compiler/infer",
        "//compiler/ir",
        "//compiler/ops",
        "//formats:atomic_file",
        "//formats/tensors",
        "//formats/tensors:elements",
        "@fmt",
    ],
)
