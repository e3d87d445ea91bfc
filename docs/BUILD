load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_binary")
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

filegroup(
    name = "pages",
    srcs = glob([
        "*.md",
        "*.svg",
    ]),
    visibility = ["//docs/tests:__pkg__"],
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
