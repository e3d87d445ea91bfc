load("//tools/build:rules.bzl", "tenon_binary")

# CMake builds these in run.sh. Here they get the warnings and the linter.
[tenon_binary(
    name = source.removeprefix("minilm/").partition(".")[0],
    testonly = True,
    srcs = [source],
    copts = ["-O0"],
    deps = ["//sdk:shared"],
) for source in glob(["minilm/*.c*"])]
