# For run.sh. Bazel configures one compiler, which there is the cross-compiler.
platform(
    name = "linux",
    constraint_values = [
        "@platforms//cpu:aarch64",
        "@platforms//os:linux",
    ],
)

toolchain(
    name = "toolchain",
    tags = ["manual"],
    target_compatible_with = ["@platforms//cpu:aarch64"],
    toolchain = "@local_config_cc//:cc-compiler-k8",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
