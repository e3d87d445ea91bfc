# How the tests of any package run the installed command.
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
