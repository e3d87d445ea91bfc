load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_library", "tenon_test")
load("//tools/release:release.bzl", "release")

# The host's side, and all the rest.
tenon_library(
    name = "plugins",
    srcs = glob(["src/*"]),
    hdrs = ["include/tenon/plugins/loader.h"],
    copts = QUICK_COPTS,
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":kit",
        ":version",
    ],
)

# What a backend includes. There is nothing to link.
tenon_library(
    name = "kit",
    hdrs = ["include/tenon/plugins/" + header for header in [
        "abi.h",
        "backend.h",
        "cache.h",
        "call.h",
        "detail/adapter.h",
        "graph.h",
        "kit.h",
        "operation.h",
        "threads.h",
    ]],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":narrow_floats",
        ":vocabulary",
        "//ffi",
    ],
)

tenon_library(
    name = "vocabulary",
    hdrs = ["include/tenon/plugins/vocabulary.h"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
)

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

release(
    libraries = {"plugins": ":plugins"},
    needs = {"ffi": ">=1.0.0 <2.0.0"},
)
