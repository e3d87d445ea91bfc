load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "ir_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//compiler/ir",
        "//compiler/ops",
    ],
)
