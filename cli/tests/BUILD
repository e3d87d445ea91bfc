load("//tools/build:rules.bzl", "tenon_pytest")

[tenon_pytest(
    name = source.removesuffix(".py"),
    data = ["//tests/cli:command"],
) for source in glob(["*_test.py"])]
