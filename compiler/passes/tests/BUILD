load("//tools/build:rules.bzl", "tenon_pytest")

tenon_pytest(
    name = "patterns_test",
    data = [
        "programs.py",
        "//tests/cli:command",
    ],
)

tenon_pytest(
    name = "meaning_test",
    data = [
        "programs.py",
        "//python",
    ],
)
