load("//tools/build:rules.bzl", "tenon_library")

package(default_visibility = [
    "//formats:__subpackages__",
    "//runtime:__subpackages__",
    "//sdk:__subpackages__",
    "//tests:__subpackages__",
])

# One side of the plugin ABI: graphs, backends, memory, and the evaluator that folds constants.
tenon_library(
    name = "host",
    srcs = [
        "backend.cc",
        "custom_operation.cc",
        "datum.cc",
        "environment.cc",
        "memory.cc",
        "offer.cc",
    ],
    hdrs = [
        "backend.h",
        "custom_operation.h",
        "datum.h",
        "environment.h",
        "launch.h",
        "memory.h",
        "offer.h",
    ],
    deps = [
        "//compiler/ir",
        "//compiler/ops",
        "//effects",
        "//ffi",
        "//plugins",
    ],
)

tenon_library(
    name = "runtime",
    hdrs = [
        "model.h",
        "session.h",
    ],
    deps = [":host"],
)
