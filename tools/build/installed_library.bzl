"""A repository rule for a C or C++ library that is already installed on the machine."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "{name}",
    srcs = {libraries},
    hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)

filegroup(name = "headers", srcs = glob(["include/**"], allow_empty = True), visibility = ["//visibility:public"])

filegroup(name = "libraries", srcs = {libraries}, visibility = ["//visibility:public"])
"""

def _locate(ctx, folders, name):
    toolchain = ctx.os.environ.get("TENON_TOOLCHAIN")
    prefixes = ["/usr/local", "/usr"]
    if toolchain and ctx.attr.from_conda:
        prefixes = [toolchain] + prefixes
    candidates = ["/".join([prefix, folder, name]) for prefix in prefixes for folder in folders]
    for candidate in candidates:
        if ctx.path(candidate).exists:
            return candidate
    fail("Tenon needs {}, and found none of {}. Install it, or set TENON_TOOLCHAIN to its prefix.".format(
        ctx.attr.target,
        ", ".join(candidates),
    ))

def _installed_library(ctx):
    for header in ctx.attr.headers:
        found = _locate(ctx, ["include", "include/x86_64-linux-gnu"], header)
        ctx.symlink(found, "include/" + header.split("/")[-1])
    for library in ctx.attr.libraries:
        ctx.symlink(_locate(ctx, ["lib/x86_64-linux-gnu", "lib"], library), library)
    ctx.file("BUILD", _BUILD.format(
        name = ctx.attr.target,
        libraries = ctx.attr.libraries,
        linkopts = ctx.attr.linkopts,
    ))

installed_library = repository_rule(
    implementation = _installed_library,
    attrs = {
        "from_conda": attr.bool(doc = "Whether to look under TENON_TOOLCHAIN before the system."),
        "headers": attr.string_list(doc = "Files or folders under include/; each is included by its last name."),
        "libraries": attr.string_list(doc = "Archives or shared libraries under lib/."),
        "linkopts": attr.string_list(),
        "target": attr.string(mandatory = True, doc = "The name of the cc_library."),
    },
    environ = ["TENON_TOOLCHAIN"],
    local = True,
)
