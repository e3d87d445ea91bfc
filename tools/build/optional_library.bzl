"""A repository rule for a library that a machine may lack.

Where it is missing, what depends on it is skipped by `//...`, and `@NAME//:found` is false.
"""

load(":installed_library.bzl", "multiarch")

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

config_setting(name = "found", constraint_values = ["{constraint}"])

cc_library(
    name = "{name}",
    hdrs = glob({headers}, allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    target_compatible_with = ["{constraint}"],
)
"""

def _optional_library(ctx):
    prefixes = [ctx.getenv(ctx.attr.variable)] if ctx.getenv(ctx.attr.variable) else ctx.attr.prefixes
    prefixes = [prefix.format(multiarch = multiarch(ctx)) for prefix in prefixes]
    found = None
    for prefix in reversed(prefixes):
        markers = [ctx.path(prefix).get_child("include", marker.format(multiarch = multiarch(ctx))) for marker in ctx.attr.markers]
        for marker in markers:
            ctx.watch(marker)
        if all([marker.exists for marker in markers]):
            found = prefix
    for top in {pattern.split("/")[0]: None for pattern in ctx.attr.headers} if found else []:
        for entry in ctx.path(found).get_child("include").readdir():
            if entry.basename.endswith(top[1:]) if top.startswith("*") else entry.basename == top:
                ctx.symlink(entry, "include/" + entry.basename)

    # A portable build takes only the headers, and finds the library when it is loaded.
    linkopts = [] if ctx.getenv("TENON_PORTABLE") else ctx.attr.linkopts
    ctx.file("BUILD", _BUILD.format(
        name = ctx.attr.target,
        constraint = "@platforms//os:linux" if found else "@platforms//:incompatible",
        headers = ["include/" + pattern for pattern in ctx.attr.headers],
        linkopts = [option.format(prefix = found) for option in linkopts],
    ))

optional_library = repository_rule(
    implementation = _optional_library,
    attrs = {
        "headers": attr.string_list(doc = "Under include/: names, `*.suffix` or `folder/**`."),
        "linkopts": attr.string_list(doc = "`{prefix}` stands for where it was found."),
        "markers": attr.string_list(doc = "The headers by which to tell that it is installed."),
        "prefixes": attr.string_list(default = ["/usr/local", "/usr"]),
        "target": attr.string(mandatory = True, doc = "The name of the cc_library."),
        "variable": attr.string(mandatory = True, doc = "In the environment, it replaces `prefixes`."),
    },
    local = True,
)
