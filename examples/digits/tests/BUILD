load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_pytest")

tenon_pytest(
    name = "train_test",
    data = ["//examples/digits:train"],
    plugins = CPU_PLUGINS + ["//backends/mpi:tenon_mpi"],
)
