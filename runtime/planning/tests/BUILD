load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "planning_test",
    plugins = [
        "//backends/cpu:tenon_cpu",
        "//backends/reference:tenon_reference",
        "//tests/backends:opaque",
    ],
    deps = [
        "//runtime/planning",
        "//runtime/tests:harness",
    ],
)
