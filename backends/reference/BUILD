load("//tools/build:rules.bzl", "tenon_plugin", "tenon_test")

tenon_plugin(
    name = "tenon_reference",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    visibility = ["//visibility:public"],
    deps = ["//plugins:kit"],
)

tenon_test(
    name = "reference_test",
    plugins = [":tenon_reference"],
    deps = ["//plugins"],
)
