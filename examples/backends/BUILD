load("//runtime/conformance:defs.bzl", "tenon_conformance_test")
load("//tools/build:rules.bzl", "tenon_plugin")

package(default_visibility = ["//tests:__subpackages__"])

SOURCES = {
    "blas": "blas.cc",
    "custom": "custom.cc",
    "negate": "negate.c",
    "panels": "panels.cc",
}

exports_files(SOURCES.values())

[tenon_plugin(
    name = name,
    srcs = [source],
    copts = ["-O3" if name == "panels" else "-O0"],
    deps = ["//plugins:kit"] + (["@openblas"] if name == "blas" else []),
) for name, source in SOURCES.items()]

[tenon_conformance_test(
    name = name + "_test",
    cases = 8,
    plugin = name,
) for name in SOURCES]
