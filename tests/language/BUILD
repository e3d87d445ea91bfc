load("//tools/build:rules.bzl", "tenon_pytest")

exports_files([
    "serving.py",
    "tiny.py",
])

[tenon_pytest(
    name = source.removesuffix(".py"),
    data = [
        "serving.py",
        "tiny.py",
        "transformers_logits.npz",
        "//python",
    ],
) for source in glob(
    ["*_test.py"],
)]
