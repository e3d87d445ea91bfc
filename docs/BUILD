load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_binary", "tenon_pytest")
load("//tools/release:release.bzl", "readme_example")

tenon_binary(
    name = "vocabulary_page",
    srcs = ["vocabulary_page.cc"],
    deps = ["//plugins:vocabulary"],
)

sh_test(
    name = "operations_test",
    srcs = ["//tools/release:expect_output.sh"],
    args = [
        "$(rootpath :vocabulary_page)",
        "$(rootpath operations.md)",
    ],
    data = [
        "operations.md",
        ":vocabulary_page",
    ],
)

tenon_pytest(
    name = "pages_test",
    data = glob([
        "*.md",
        "*.svg",
    ]) + [
        "//:README.md",
        "//examples:running_mean.tn",
        "//examples/digits:digits.onnx",
        "//python",
        "//tests/models:tiny_decoder.py",
    ],
)

[readme_example(
    name = page,
    data = CPU_PLUGINS + ["//examples/digits:digits.onnx"],
    env = {"TENON_PLUGIN_PATH": "backends/cpu:backends/reference"},
    page = page + ".md",
    deps = ["//sdk:shared"],
) for page in [
    "models",
    "programs",
]]
