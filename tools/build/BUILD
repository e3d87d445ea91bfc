exports_files([
    "offline_rules.bzl",
    "plugin.lds",
    "python.sh",
])

# See --config=quick in .bazelrc.
config_setting(
    name = "quick",
    define_values = {"tenon_build": "quick"},
    visibility = ["//visibility:public"],
)

config_setting(
    name = "portable",
    define_values = {"tenon_build": "portable"},
    visibility = ["//visibility:public"],
)

filegroup(
    name = "sources",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)
