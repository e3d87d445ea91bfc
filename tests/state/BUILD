load("//tools/build:rules.bzl", "tenon_pytest")

tenon_pytest(
    name = "state_test",
    srcs = glob(["*_test.py"]),
    data = [
        "spellings.py",
        "//python",
        "//tests/cli:command",
        "//tests/models:tiny_decoder.py",
    ],
)
