load("//tools/build:rules.bzl", "tenon_binary", "tenon_script")

tenon_binary(
    name = "limits",
    srcs = ["limits.cc"],
    copts = [
        "-ffp-contract=fast",
        "-Wno-psabi",
    ],
    target_compatible_with = ["@platforms//cpu:x86_64"],
)

tenon_binary(
    name = "libone_add.so",
    srcs = ["one_add.cc"],
    linkshared = True,
    deps = ["//sdk:shared"],
)

tenon_script(
    name = "compare",
    data = glob(
        ["*.py"],
        exclude = ["compare.py"],
    ) + [
        "llama_peer.cc",
        ":libone_add.so",
        ":limits",
        "//:LICENSE",
        "//examples/backends:panels",
        "//examples/python:scripts",
        "//python",
        "//tests/cli:command",
        "//tests/language:serving.py",
        "//tests/models:comparison.py",
        "//tests/onnx:nodes.py",
    ],
    tags = ["manual"],
)
