load("//tools/build:rules.bzl", "tenon_library", "tenon_test")
load("//tools/release:release.bzl", "release")

tenon_library(
    name = "abstract",
    srcs = glob(["src/*"]),
    hdrs = glob(["include/tenon/abstract/*.h"]),
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "@dlpack",
    ],
)

tenon_test(
    name = "abstract_test",
    srcs = glob(["tests/*"]),
    deps = [":abstract"],
)

release(
    libraries = {"abstract": ":abstract"},
)
