load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_binary", "tenon_pytest")

tenon_binary(
    name = "speculative_decoding",
    srcs = ["speculative_decoding.cc"],
    copts = ["-O1"],
    deps = ["//sdk:shared"],
)

tenon_pytest(
    name = "speculative_decoding_test",
    data = [
        ":speculative_decoding",
        "//tests/models:tiny_decoder.py",
    ],
    plugins = CPU_PLUGINS,
)
