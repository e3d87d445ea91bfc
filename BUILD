load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("//tools/install:install.bzl", "headers_of", "install_tree", "shared_libraries_of")

exports_files([
    ".clang-tidy",
    "LICENSE",
    "README.md",
])

headers_of(
    name = "dlpack_headers",
    library = "@dlpack",
)

# Those that a machine cannot be expected to have.
shared_libraries_of(
    name = "shared_libraries",
    libraries = [
        "@fmt",
        "@minizip",
        "@tbb",
    ],
)

# All that is installed. Programs here find their libraries through $ORIGIN, so it can be moved.
install_tree(
    name = "prefix",
    files = {
        "LICENSE": "share/doc/tenon/",
        "//backends/cpu:kernels": "lib/tenon/plugins/cpu/",
        "//backends/cpu:tenon_cpu": "lib/tenon/plugins/",
        "//backends/cuda:where_it_builds": "lib/tenon/plugins/",
        "//backends/reference:tenon_reference": "lib/tenon/plugins/",
        "//cli:tenon": "bin/",
        "//tools/build:offline_rules.bzl": "share/tenon/",
        "//tools/install:tenon-config.cmake": "lib/cmake/tenon/",
        "//tools/portable:licences": "share/doc/tenon/licences/",
        ":dlpack_headers": "include/",
        ":shared_libraries": "lib/",
    },
    parts = [
        "//abstract:installed",
        "//effects:installed",
        "//ffi:installed",
        "//plugins:installed",
        "//sdk:installed",
        "//tools/portable:vendor_plugins",
    ],
    visibility = ["//:__subpackages__"],
)

sh_binary(
    name = "tenon",
    srcs = ["//cli:launch.sh"],
    args = ["$(rootpath :prefix)"],
    data = [":prefix"],
)

sh_binary(
    name = "install",
    srcs = ["//tools/install:install.sh"],
    args = ["$(rootpath :prefix)"],
    data = [":prefix"],
    visibility = ["//tests:__subpackages__"],
)

# The same files as one archive, which may be unpacked anywhere.
genrule(
    name = "archive",
    srcs = [":prefix"],
    outs = ["tenon.tar.gz"],
    cmd = "tar -chzf $@ --mode=u+w --owner=0 --group=0 --transform='s/^prefix/tenon/' -C $</.. prefix",
)

# What a library's source archive needs, beside the library, to be a Bazel repository.
filegroup(
    name = "workspace_sources",
    srcs = [
        "BUILD",
        "LICENSE",
        "MODULE.bazel",
        "WORKSPACE",
        "//tools/build:sources",
        "//tools/install:sources",
        "//tools/release:sources",
    ],
    visibility = ["//:__subpackages__"],
)
