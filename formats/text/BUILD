load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "text",
    hdrs = ["text.h"],
    visibility = ["//compiler:users"],
    deps = ["//compiler/ir"],
)
