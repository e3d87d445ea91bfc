load("//tools/build:rules.bzl", "tenon_pytest")

tenon_pytest(
    name = "pages_test",
    data = [
        "//:README.md",
        "//docs:pages",
        "//examples:running_mean.tn",
        "//examples/digits:digits.onnx",
        "//python",
        "//tests/language:tiny.py",
        "//tests/models:tiny_decoder.py",
    ],
)
