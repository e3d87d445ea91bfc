load("//tools/build:rules.bzl", "tenon_pytest")

exports_files(["nodes.py"])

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
