load("//tools/build:rules.bzl", "tenon_pytest")

filegroup(
    name = "command",
    srcs = [
        "command.py",
        "scaling.py",
        "//:prefix",
        "//examples/digits:digits.onnx",
        "//examples/digits:seven.json",
    ],
    visibility = ["//:__subpackages__"],
)

[tenon_pytest(
    name = source.removesuffix(".py"),
    data = [":command"],
) for source in glob(["*_test.py"])]
