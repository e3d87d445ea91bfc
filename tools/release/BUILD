exports_files(glob([
    "*.in",
    "*.sh",
]))

filegroup(
    name = "sources",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)
