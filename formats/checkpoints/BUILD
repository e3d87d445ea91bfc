load("//tools/build:rules.bzl", "tenon_library")

PUBLIC_HEADERS = [
    "checkpoints.h",
    "settings.h",
]

tenon_library(
    name = "checkpoints",
    srcs = glob(
        [
            "*.h",
            "architectures/*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    joined_srcs = glob([
        "*.cc",
        "architectures/*.cc",
    ]),
    visibility = ["//formats:users"],
    deps = [
        "//abstract",
        "//compiler/ir",
        "//compiler/numpy",
        "//compiler/ops",
        "//compiler/passes",
        "//formats:confined_path",
        "//formats:mapped_file",
        "//formats/tensors",
        "//formats/tensors:json_limits",
        "@json",
    ],
)
