load("//tools/build:rules.bzl", "tenon_pytest")

tenon_pytest(
    name = "examples_test",
    timeout = "long",
    data = [
        "//examples/python:scripts",
        "//python",
        "//tests/models:tiny_decoder.py",
    ],
    tags = ["download"],
)
