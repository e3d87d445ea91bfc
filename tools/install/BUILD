exports_files([
    "install.sh",
    "tenon-config.cmake",
])

filegroup(
    name = "sources",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)
