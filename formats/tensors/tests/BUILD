load("//tools/build:rules.bzl", "tenon_binary", "tenon_pytest", "tenon_test")

tenon_test(
    name = "tensors_test",
    deps = [
        "//formats:mapped_file",
        "//formats/tensors",
        "//formats/tensors:convert",
        "//formats/tensors:preview",
        "//formats/tests:scratch_folder",
    ],
)

tenon_binary(
    name = "rewrite",
    testonly = True,
    srcs = ["rewrite.cc"],
    deps = [
        "//formats/tensors",
        "//formats/tensors:preview",
        "@fmt",
    ],
)

tenon_pytest(
    name = "peers_test",
    data = [":rewrite"],
)
