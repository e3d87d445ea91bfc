load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_library", "tenon_plugin")

tenon_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "libraries.cc",
    ],
    hdrs = [
        "compiler.h",
        "libraries.h",
    ],
    copts = QUICK_COPTS,
    visibility = ["//tests/gpu:__pkg__"],
    deps = [
        "//plugins:kit",
        "@cuda",
    ],
)

tenon_plugin(
    name = "tenon_cuda",
    srcs = [
        "blas.cc",
        "blas.h",
        "context.cc",
        "context.h",
        "launcher.cc",
        "launcher.h",
        "networks.cc",
        "networks.h",
        "plugin.cc",
        "queue.cc",
        "queue.h",
    ],
    # Where pip puts NVIDIA's libraries, from site-packages/tenon/lib/tenon/plugins, and where the toolkit does.
    linkopts = ["-Wl,--enable-new-dtags"] + ["-Wl,-rpath,$$ORIGIN/../../../../nvidia/{}/lib".format(name) for name in [
        "cu13",
        "cudnn",
    ]] + ["-Wl,-rpath,/usr/local/cuda/lib64"],
    visibility = ["//visibility:public"],
    deps = [
        ":compiler",
        "//backends/gpu",
        "//plugins:kit",
    ],
)

filegroup(
    name = "where_it_builds",
    srcs = select({
        "@cuda//:found": [":tenon_cuda"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
