load("//tools/build:rules.bzl", "tenon_binary")

# The peer comes first, since it needs its own, newer copy of DLPack's header.
DEPS = ["@tvm_ffi"] + ["//ffi"]

# Manual, because the peer comes with the test tools, which a plain build does not install.
tenon_binary(
    name = "callees",
    srcs = ["callees.cc"],
    copts = ["-fvisibility=hidden"],
    linkshared = True,
    tags = ["manual"],
    deps = DEPS,
)

tenon_binary(
    name = "ffi",
    srcs = ["calls.cc"],
    args = ["$(rootpath :callees)"],
    data = [":callees"],
    tags = ["manual"],
    deps = DEPS,
)
