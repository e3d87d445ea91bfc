load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "runtime_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    plugins = ["//backends/reference:tenon_reference"],
    deps = ["//runtime"],
)
