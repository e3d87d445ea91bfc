load("//tools/build:rules.bzl", "tenon_library")

package_group(
    name = "users",
    packages = [
        "//backends/...",
        "//compiler/...",
        "//runtime/...",
        "//sdk/...",
        "//tests/...",
    ],
)

# Models and sessions, on top of the folders here.
tenon_library(
    name = "runtime",
    hdrs = glob(["*.h"]),
    joined_srcs = glob(["*.cc"]),
    visibility = [":users"],
    deps = [
        "//runtime/execution",
        "//runtime/planning",
        "//runtime/state",
    ],
)
