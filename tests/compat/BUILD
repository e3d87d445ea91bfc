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
        "declarations.py",
        "surface.py",
        "surface.txt",
        ":old_plugin",
        "//python",
        "//tests/cli:command",
    ],
)

tenon_script(
    name = "record",
    src = "surface.py",
    data = [
        "declarations.py",
        "//python",
        "//tests/cli:command",
    ],
)
