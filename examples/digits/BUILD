load("//tools/build:rules.bzl", "tenon_binary")

exports_files([
    "digits.onnx",
    "seven.json",
])

tenon_binary(
    name = "train",
    srcs = ["train.cc"],
    copts = ["-O0"],
    visibility = ["//examples/digits/tests:__pkg__"],
    deps = ["//sdk:shared"],
)
