load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("//tools/build:rules.bzl", "tenon_binary")
load("//tools/install:install.bzl", "install_tree")

tenon_binary(
    name = "_bridge.abi3.so",
    srcs = glob(["bridge/*"]),
    copts = ["-fvisibility=hidden"],
    linkshared = True,
    deps = [
        "//ffi",
        "//ffi:native",
        "//ffi:tvm",
        "@python",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(
        ["tenon/*"],
        exclude_directories = 1,
    ),
)

filegroup(
    name = "numpy_sources",
    srcs = glob(["tenon/numpy/*.py"]),
)

filegroup(
    name = "onnxruntime_sources",
    srcs = glob(["tenon/onnxruntime/*.py"]),
)

filegroup(
    name = "tracing_sources",
    srcs = glob(["tenon/_tracing/*.py"]),
)

filegroup(
    name = "text_sources",
    srcs = glob(["tenon/text/*.py"]),
)

# The package as it is installed: `import tenon` finds it from this package's folder in the runfiles.
install_tree(
    name = "site/tenon",
    files = {
        ":_bridge.abi3.so": "./",
        ":numpy_sources": "numpy/",
        ":onnxruntime_sources": "onnxruntime/",
        ":sources": "./",
        ":text_sources": "text/",
        ":tracing_sources": "_tracing/",
    },
    parts = ["//:prefix"],
    visibility = ["//:__subpackages__"],
)

alias(
    name = "python",
    actual = ":site/tenon",
    visibility = ["//:__subpackages__"],
)

sh_binary(
    name = "command",
    srcs = ["command.sh"],
    data = [":site/tenon"],
)
