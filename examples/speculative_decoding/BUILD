load("//tools/build:rules.bzl", "tenon_binary")

tenon_binary(
    name = "speculative_decoding",
    srcs = ["speculative_decoding.cc"],
    copts = ["-O1"],
    visibility = ["//examples/speculative_decoding/tests:__pkg__"],
    deps = ["//sdk:shared"],
)
