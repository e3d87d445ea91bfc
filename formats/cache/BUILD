load("//tools/build:rules.bzl", "tenon_library", "tenon_test")

# The folder in which backends keep packed weights and compiled kernels.
tenon_library(
    name = "cache",
    srcs = [
        "digest.cc",
        "disk_cache.cc",
        "eviction.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = ["//formats:users"],
    deps = [
        "//ffi",
        "//formats:atomic_file",
        "//formats:mapped_file",
        "@xxhash",
    ],
)

tenon_test(
    name = "disk_cache_test",
    deps = [
        ":cache",
        "//tests/faults:allocations",
    ],
)
