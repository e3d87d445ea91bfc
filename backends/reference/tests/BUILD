load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "reference_test",
    plugins = ["//backends/reference:tenon_reference"],
    deps = ["//plugins"],
)
