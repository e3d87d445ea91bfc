load("//tools/build:rules.bzl", "tenon_library", "tenon_test")

tenon_library(
    name = "effects",
    srcs = glob(["src/*"]),
    hdrs = glob(["include/tenon/effects/*.h"]),
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
)

tenon_test(
    name = "effects_test",
    srcs = glob(["tests/*"]),
    deps = [":effects"],
)
