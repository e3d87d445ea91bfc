load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_library")

tenon_library(
    name = "gpu",
    srcs = glob(["*.h"]),
    hdrs = [
        "backend.h",
        "device.h",
        "gemm.h",
    ],
    copts = QUICK_COPTS,
    joined_srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    visibility = [
        "//backends/cuda:__pkg__",
        "//backends/opencl:__pkg__",
        "//tests/gpu:__pkg__",
    ],
    deps = [
        "//backends/planning",
        "//plugins:kit",
    ],
)
