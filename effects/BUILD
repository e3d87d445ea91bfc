load("//tools/build:rules.bzl", "tenon_library", "tenon_test")
load("//tools/release:release.bzl", "release")

tenon_library(
    name = "effects",
    srcs = glob(["src/*"]),
    hdrs = glob(["include/tenon/effects/*.h"]),
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "//abstract",
    ],
)

tenon_test(
    name = "effects_test",
    srcs = glob(["tests/*"]),
    deps = [":effects"],
)

release(
    libraries = {"effects": ":effects"},
    needs = {"abstract": ">=1.0.0 <2.0.0"},
)
