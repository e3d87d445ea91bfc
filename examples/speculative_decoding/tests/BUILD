load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_pytest")

tenon_pytest(
    name = "speculative_decoding_test",
    data = [
        "//examples/speculative_decoding",
        "//tests/models:tiny_decoder.py",
    ],
    plugins = CPU_PLUGINS,
)
