load("//tools/build:rules.bzl", "tenon_pytest")

[tenon_pytest(
    name = source.removesuffix(".py"),
    timeout = "long",
    data = [
        "cases.py",
        "known_failures.txt",
        "//python",
    ],
) for source in glob(["*_test.py"])]
