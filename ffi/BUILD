load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "ffi",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include"],
    linkopts = ["-ldl"],
    visibility = ["//visibility:public"],
    deps = ["@dlpack"],
)
