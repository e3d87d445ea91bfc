load("//tools/build:rules.bzl", "tenon_library", "tenon_test")

tenon_library(
    name = "scratch_folder",
    testonly = True,
    hdrs = ["scratch_folder.h"],
    visibility = ["//formats:users"],
    deps = [
        "//ffi",
        "//formats:atomic_file",
        "@gtest",
    ],
)

tenon_test(
    name = "files_test",
    deps = [
        ":scratch_folder",
        "//formats:mapped_file",
    ],
)
