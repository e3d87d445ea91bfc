load("//runtime/conformance:defs.bzl", "tenon_conformance_test")
load("//tools/build:rules.bzl", "tenon_binary", "tenon_plugin")

INSTRUCTION_SETS = {
    "baseline": [],
    "avx2": [
        "-mavx2",
        "-mfma",
    ],
    "avx512": [
        "-mavx512bw",
        "-mavx512dq",
        "-mavx512f",
        "-mavx512vl",
        "-mfma",
    ],
}

# Plans regions and runs their loops over threads, in baseline instructions only.
tenon_plugin(
    name = "tenon_cpu",
    srcs = glob([
        "*.cc",
        "*.h",
    ]) + ["kernels/kernels.h"],
    data = [":kernels"],
    visibility = ["//visibility:public"],
    deps = [
        "//plugins:kit",
        "@tbb",
    ],
)

# The plugin looks for these in the folder `cpu` beside it.
filegroup(
    name = "kernels",
    srcs = ["cpu/{}.so".format(name) for name in INSTRUCTION_SETS],
    visibility = ["//visibility:public"],
)

# A library each, because within one the linker merges inline functions across instruction sets.
[tenon_binary(
    name = "cpu/{}.so".format(name),
    srcs = glob(["kernels/*"]),
    copts = flags + [
        "-fno-math-errno",
        "-fvisibility=hidden",
        "-Wno-ignored-attributes",
        "-Wno-uninitialized",  # g++ 12 reports its own AVX-512 header.
    ],
    linkopts = ["-Wl,-Bsymbolic"],
    linkshared = True,
    deps = ["@eigen"],
) for name, flags in INSTRUCTION_SETS.items()]

# On a machine without one of these, its test repeats the next lower.
[tenon_conformance_test(
    name = name + "_test",
    cases = 12,
    env = {"TENON_CPU_ISA": name},
    plugin = ":tenon_cpu",
) for name in INSTRUCTION_SETS]
