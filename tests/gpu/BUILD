load("//tools/build:rules.bzl", "tenon_plugin")

tenon_plugin(
    name = "twin",
    testonly = True,
    srcs = ["twin.cc"],
    copts = ["-O0"],
    deps = [
        "//backends/cuda:compiler",
        "//backends/gpu",
        "//backends/opencl:device",
    ],
)
