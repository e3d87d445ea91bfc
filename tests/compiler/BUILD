load("//tools/build:rules.bzl", "tenon_pytest", "tenon_test")

tenon_test(
    name = "transforms_test",
    srcs = [
        "discharge_test.cc",
        "rules_test.cc",
    ],
    plugins = ["//backends/reference:tenon_reference"],
    deps = [
        "//compiler/transforms",
        "//runtime/conformance",
        "//runtime/tests:harness",
    ],
)

[tenon_pytest(
    name = source.removesuffix(".py"),
    data = ["//python"],
) for source in glob(["*_test.py"])]
