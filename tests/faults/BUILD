load("//tools/build:rules.bzl", "tenon_binary", "tenon_library")

tenon_library(
    name = "allocations",
    testonly = True,
    srcs = ["allocations.cc"],
    hdrs = ["allocations.h"],
    visibility = ["//:__subpackages__"],
    alwayslink = True,
)

tenon_library(
    name = "readers",
    testonly = True,
    srcs = [
        "comparison.cc",
        "comparison.h",
        "fuzzer.cc",
    ],
    deps = [
        "//formats/tensors:convert",
        "//formats/tensors:preview",
        "//sdk:internal",
    ],
    alwayslink = True,
)

# It needs --config=fuzz. sanitize.sh runs it.
tenon_binary(
    name = "fuzzer",
    testonly = True,
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":readers"],
)
