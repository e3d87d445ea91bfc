load("//tools/build:rules.bzl", "tenon_binary", "tenon_library")

exports_files(["launch.sh"])

tenon_binary(
    name = "tenon",
    srcs = ["main.cc"],
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":commands",
        "@cli11",
    ],
)

tenon_library(
    name = "commands",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    deps = [
        "//formats:atomic_file",
        "//formats/tensors:preview",
        "//runtime/conformance",
        "//sdk:internal",
        "@json",
    ],
)
