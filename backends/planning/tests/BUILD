load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "planning_test",
    deps = ["//backends/planning"],
)
