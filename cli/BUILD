load("//tools/build:rules.bzl", "tenon_binary")

exports_files(["launch.sh"])

tenon_binary(
    name = "tenon",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//formats:atomic_file",
        "//formats/tensors:preview",
        "//runtime/conformance",
        "//sdk:internal",
        "@cli11",
        "@json",
    ],
)
