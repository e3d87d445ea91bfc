load("//tools/build:rules.bzl", "tenon_pytest")

[tenon_pytest(
    name = source.removesuffix(".py"),
    timeout = "long",
    data = glob(
        [
            "*.py",
            "*.txt",
        ],
        exclude = ["*_test.py"],
    ) + ["//python"],
) for source in glob(["*_test.py"])]
