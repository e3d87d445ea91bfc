exports_files([
    "plugin.lds",
    "python.sh",
])

filegroup(
    name = "sources",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)
