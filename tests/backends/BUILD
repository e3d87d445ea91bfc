load("//runtime/conformance:defs.bzl", "tenon_conformance_test")
load("//tools/build:rules.bzl", "tenon_plugin")

package(default_testonly = True)

tenon_plugin(
    name = "opaque",
    srcs = ["opaque.cc"],
    copts = ["-O0"],
    visibility = ["//:__subpackages__"],
    deps = ["//backends/reference:kernels"],
)

tenon_conformance_test(
    name = "opaque_conformance_test",
    cases = 4,
    plugin = ":opaque",
)
