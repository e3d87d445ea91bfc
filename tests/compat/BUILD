load("//tools/build:rules.bzl", "CPU_PLUGINS", "tenon_plugin", "tenon_pytest", "tenon_script", "tenon_test")

package(default_testonly = True)

STORED = glob([
    "*.safetensors",
    "*.tn",
])

tenon_plugin(
    name = "old_plugin",
    srcs = ["old_plugin.c"] + glob(["v1/**"]),
    copts = ["-Itests/compat/v1"],
    deps = ["@dlpack"],
)

tenon_test(
    name = "application_test",
    srcs = ["application.cc"],
    copts = ["-O0"],
    data = STORED,
    plugins = CPU_PLUGINS,
    deps = ["//sdk:shared"],
)

tenon_test(
    name = "linked_against_1_0_test",
    srcs = ["linked_against_1_0.cc"],
    copts = ["-O0"],
    data = STORED,
    plugins = CPU_PLUGINS,
    deps = ["//sdk:shared"],
)

tenon_pytest(
    name = "compat_test",
    data = STORED + glob(["v1/**"]) + [
        "binary_interface.py",
        "declarations.py",
        "surface.py",
        "surface.txt",
        ":old_plugin",
        "//effects:sources",
        "//plugins:sources",
        "//python",
        "//tests/cli:command",
    ],
)

tenon_script(
    name = "record",
    src = "surface.py",
    data = [
        "binary_interface.py",
        "declarations.py",
        "//effects:sources",
        "//plugins:sources",
        "//python",
        "//tests/cli:command",
    ],
)

tenon_pytest(
    name = "versions_test",
    data = [
        "binary_interface.py",
        "declarations.py",
        "linked_against_1_0.cc",
        "surface.py",
        "surface.txt",
        "versions.txt",
        "//effects:sources",
        "//plugins:sources",
        "//python",
        "//tests/cli:command",
    ] + STORED,
)
