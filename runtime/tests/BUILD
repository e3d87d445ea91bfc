load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "runtime_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    plugins = [
        "//backends/cpu:tenon_cpu",
        "//backends/reference:tenon_reference",
        "//tests/backends:opaque",
    ],
    deps = ["//runtime"],
)
