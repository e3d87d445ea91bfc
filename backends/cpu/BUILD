load("//tools/build:rules.bzl", "tenon_binary", "tenon_library", "tenon_plugin")

INSTRUCTION_SETS = {
    "baseline": [],
    "avx2": [
        "-mavx2",
        "-mf16c",
        "-mfma",
    ],
    "avx512": [
        "-mavx512bw",
        "-mavx512dq",
        "-mavx512f",
        "-mavx512vl",
        "-mf16c",
        "-mfma",
    ],
}

# Generates machine code for elementwise chains.
tenon_library(
    name = "loops",
    srcs = select({
        "@platforms//cpu:x86_64": ["loops/x86.cc"],
        "//conditions:default": ["loops/none.cc"],
    }),
    hdrs = [
        "kernels/kernels.h",
        "loops/loops.h",
    ],
    copts = ["-fvisibility=hidden"],
    deps = ["@xbyak"],
)

# Plans regions and runs their loops over threads, in baseline instructions only.
tenon_library(
    name = "planner",
    srcs = [
        "machine.cc",
        "processors/candidates.h",
    ] + select({
        "@platforms//cpu:aarch64": ["processors/aarch64.cc"],
        "@platforms//cpu:x86_64": ["processors/x86_64.cc"],
    }),
    hdrs = glob([
        "*.h",
        "ops/*.h",
        "plan/*.h",
    ]) + ["kernels/scalars.h"],
    copts = ["-fvisibility=hidden"],
    joined_srcs = glob([
        "ops/*.cc",
        "plan/*.cc",
    ]),
    visibility = ["//backends/cpu/tests:__pkg__"],
    deps = [
        ":loops",
        "//backends/planning",
        "//plugins:kit",
    ],
)

tenon_plugin(
    name = "tenon_cpu",
    srcs = ["plugin.cc"],
    data = [":kernels"],
    visibility = ["//visibility:public"],
    deps = [":planner"],
)

# The plugin looks for these in the folder `cpu` beside it.
filegroup(
    name = "kernels",
    srcs = select({
        "@platforms//cpu:aarch64": ["cpu/baseline.so"],
        "@platforms//cpu:x86_64": ["cpu/{}.so".format(name) for name in INSTRUCTION_SETS],
    }),
    visibility = ["//visibility:public"],
)

# A library each, because within one the linker merges inline functions across instruction sets.
[tenon_binary(
    name = "cpu/{}.so".format(name),
    srcs = glob(["kernels/*"]),
    copts = flags + [
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-fvisibility=hidden",
        "-Wno-ignored-attributes",
        "-Wno-uninitialized",  # g++ 12 reports its own AVX-512 header.
    ],
    linkopts = ["-Wl,-Bsymbolic"],
    linkshared = True,
    target_compatible_with = ["@platforms//cpu:x86_64"] if flags else [],
    deps = ["@eigen"],
) for name, flags in INSTRUCTION_SETS.items()]
