load("//tools/build:rules.bzl", "tenon_binary", "tenon_plugin", "tenon_pytest")

package(default_testonly = True)

tenon_plugin(
    name = "broken",
    srcs = ["broken.cc"],
    copts = ["-O0"],
    deps = ["//plugins:kit"],
)

tenon_plugin(
    name = "selection",
    srcs = ["selection.cc"],
    copts = ["-O0"],
    deps = ["//plugins:kit"],
)

tenon_plugin(
    name = "unwilling",
    srcs = ["unwilling.cc"],
    copts = ["-O0"],
    deps = ["//plugins:kit"],
)

tenon_binary(
    name = "exit_order",
    srcs = ["exit_order.cc"],
    copts = ["-O0"],
    deps = ["//sdk:shared"],
)

tenon_pytest(
    name = "plugins_test",
    data = [
        ":broken",
        ":exit_order",
        "//examples/backends:blas",
        "//examples/backends:custom",
        "//examples/backends:negate",
        "//tests/backends:opaque",
        "//tests/cli:command",
    ],
)

tenon_pytest(
    name = "several_results_test",
    data = [
        ":selection",
        "//python",
        "//tests/cli:command",
    ],
)

tenon_pytest(
    name = "standing_in_test",
    data = [
        ":unwilling",
        "//python",
    ],
)

tenon_plugin(
    name = "fusing",
    srcs = ["fusing.cc"],
    copts = ["-O1"],
    deps = ["//plugins:kit"],
)

tenon_pytest(
    name = "mutants_test",
    data = [
        "fusing.cc",
        ":fusing",
        "//tests/cli:command",
    ],
)

tenon_pytest(
    name = "services_test",
    data = [
        "//examples/backends:panels",
        "//python",
    ],
)
