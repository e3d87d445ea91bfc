load("//tools/build:rules.bzl", "tenon_library", "tenon_test")

tenon_library(
    name = "harness",
    testonly = True,
    srcs = ["harness.cc"],
    hdrs = ["harness.h"],
    copts = ["-O0"],
    visibility = ["//runtime:users"],
    deps = [
        "//runtime",
        "@gtest",
    ],
)

tenon_test(
    name = "runtime_test",
    srcs = glob(["*_test.cc"]),
    plugins = [
        "//backends/cpu:tenon_cpu",
        "//backends/reference:tenon_reference",
        "//tests/backends:opaque",
    ],
    deps = [
        ":harness",
        "@tbb",
    ],
)
