load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_binary", "tenon_pytest")

exports_files([
    "digits.onnx",
    "seven.json",
])

tenon_binary(
    name = "train",
    srcs = ["train.cc"],
    copts = ["-O0"],
    deps = ["//sdk:shared"],
)

tenon_pytest(
    name = "train_test",
    data = [":train"],
    plugins = CPU_PLUGINS + ["//backends/mpi:tenon_mpi"],
)
