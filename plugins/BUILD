load("//tools/build:rules.bzl", "tenon_library", "tenon_test")

tenon_library(
    name = "narrow_floats",
    hdrs = ["include/tenon/plugins/narrow_floats.h"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
)

tenon_test(
    name = "narrow_floats_test",
    srcs = ["tests/narrow_floats_test.cc"],
    deps = [":narrow_floats"],
)
