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
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [":users"],
    deps = [
        "//runtime/execution",
        "//runtime/planning",
        "//runtime/state",
    ],
)
