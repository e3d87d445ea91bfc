load("//tools/build:rules.bzl", "QUICK_COPTS", "tenon_binary", "tenon_library")

tenon_library(
    name = "conformance",
    srcs = glob(
        ["*.h"],
        exclude = [
            "conformance.h",
            "draft.h",
            "shell_word.h",
        ],
    ),
    hdrs = [
        "conformance.h",
        "draft.h",
        "shell_word.h",
    ],
    copts = QUICK_COPTS,
    joined_srcs = glob(
        ["*.cc"],
        exclude = ["driver.cc"],
    ),
    visibility = [
        "//cli:__pkg__",
        "//tests/compiler:__pkg__",
    ],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//compiler/passes",
        "//plugins",
        "//runtime/host",
        "@fmt",
    ],
)

tenon_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.cc"],
    visibility = ["//:__subpackages__"],
    deps = [":conformance"],
)
