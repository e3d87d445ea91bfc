load("//tools/build:rules.bzl", "tenon_pytest", "tenon_script")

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

tenon_script(
    name = "endurance",
    data = [
        "serving.py",
        "//python",
    ],
    tags = ["manual"],
)
