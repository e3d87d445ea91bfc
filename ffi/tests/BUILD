load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/build:rules.bzl", "tenon_binary", "tenon_test")
load(":clang_module.bzl", "clang_module")

# These tests always run under ASan and UBSan. The headers are compiled into them, and so are the
# sources of //ffi:native.
SANITIZE = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]

STRICT_C = [
    "-std=c11",
    "-pedantic",
    "-Wconversion",
]

MODULES = {
    "c": ("c_module.c", STRICT_C),
    "cxx": (
        "cxx_module.cc",
        ["-O1"],
    ),
}

[tenon_binary(
    name = "gcc_{}_module".format(language),
    testonly = True,
    srcs = [source],
    copts = ["-fvisibility=hidden"] + flags,
    linkshared = True,
    deps = ["//ffi"],
) for language, (source, flags) in MODULES.items()]

[clang_module(
    name = "clang_{}_module".format(language),
    testonly = True,
    src = source,
    library = "//ffi",
) for language, (source, _) in MODULES.items()]

tenon_binary(
    name = "table_module",
    testonly = True,
    srcs = ["table_module.cc"],
    copts = ["-O0"],
    linkshared = True,
    deps = ["//ffi"],
)

tenon_binary(
    name = "dependent_module",
    testonly = True,
    srcs = [
        "dependent_module.c",
        ":gcc_cxx_module",
        ":table_module",
    ],
    linkshared = True,
    deps = ["//ffi"],
)

tenon_test(
    name = "sanitized_test",
    srcs = [
        "expect_error.h",
        "function_test.cc",
        "module_test.cc",
        "native_test.cc",
        "tensor_test.cc",
        "value_test.cc",
        "//ffi:native_sources",
    ],
    copts = SANITIZE + ["-O0"],
    data = [
        ":clang_c_module",
        ":clang_cxx_module",
        ":dependent_module",
        ":gcc_c_module",
        ":gcc_cxx_module",
        ":table_module",
    ],
    linkopts = SANITIZE + select({
        "@rules_cc//cc/compiler:gcc": [],
        "//conditions:default": ["-fsanitize-link-c++-runtime"],
    }),
    deps = [
        "//ffi",
        "//ffi:native",
        "@libffi",
    ],
)

tenon_test(
    name = "allocation_test",
    data = [":gcc_cxx_module"],
    deps = [
        "//ffi",
        "//ffi:native",
    ],
)

cc_test(
    name = "c_host_test",
    srcs = ["c_host.c"],
    args = [
        "$(rootpath :gcc_cxx_module)",
        "$(rootpath :clang_cxx_module)",
    ],
    copts = SANITIZE + STRICT_C + ["-Wall"],
    data = [
        ":clang_cxx_module",
        ":gcc_cxx_module",
    ],
    # ASan must find the C++ runtime at start-up to follow the modules' exceptions.
    linkopts = SANITIZE + ["-Wl,--push-state,--no-as-needed,-lstdc++,--pop-state"],
    deps = ["//ffi"],
)
