load("//tools/build:rules.bzl", "tenon_library")

tenon_library(
    name = "elements",
    srcs = ["elements.cc"],
    hdrs = ["elements.h"],
    visibility = ["//formats:users"],
    deps = [
        "//ffi",
        "//plugins:narrow_floats",
        "@fmt",
    ],
)

tenon_library(
    name = "convert",
    srcs = ["convert.cc"],
    hdrs = ["convert.h"],
    visibility = ["//formats:users"],
    deps = [
        ":elements",
        "//ffi",
        "@fmt",
    ],
)

tenon_library(
    name = "preview",
    srcs = ["preview.cc"],
    hdrs = ["preview.h"],
    visibility = ["//formats:users"],
    deps = [
        ":elements",
        "//ffi",
        "@fmt",
    ],
)

tenon_library(
    name = "json_limits",
    srcs = ["json_limits.cc"],
    hdrs = ["json_limits.h"],
    visibility = ["//formats:users"],
    deps = ["@json"],
)

tenon_library(
    name = "tensors",
    srcs = [
        "json.cc",
        "npy.cc",
        "npy.h",
        "npz_reader.cc",
        "npz_writer.cc",
        "readers.h",
        "safetensors.cc",
        "stored_tensor.cc",
        "stored_tensor.h",
        "tensors.cc",
        "zip_reader.cc",
        "zip_reader.h",
    ],
    hdrs = ["tensors.h"],
    visibility = ["//formats:users"],
    deps = [
        ":convert",
        ":elements",
        ":json_limits",
        "//ffi",
        "//formats:atomic_file",
        "//formats:mapped_file",
        "@fmt",
        "@json",
        "@minizip",
        "@zlib",
    ],
)
