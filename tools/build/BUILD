exports_files([
    "offline_rules.bzl",
    "plugin.lds",
    "python.sh",
])

filegroup(
    name = "sources",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)
