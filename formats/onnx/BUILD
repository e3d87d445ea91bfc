load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "onnx",
    srcs = glob(
        [
            "*.h",
            "operators/*.h",
        ],
        exclude = [
            "header.h",
            "import.h",
            "tensor_file.h",
        ],
    ),
    hdrs = [
        "header.h",
        "import.h",
        "tensor_file.h",
    ],
    joined_srcs = glob([
        "*.cc",
        "operators/*.cc",
    ]),
    visibility = ["//formats:users"],
    deps = [
        "//abstract",
        "//compiler/ir",
        "//compiler/numpy",
        "//compiler/ops",
        "//ffi",
        "//formats:confined_path",
        "//formats:mapped_file",
        "@protozero",
    ],
)
