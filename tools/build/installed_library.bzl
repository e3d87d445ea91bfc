"""A repository rule for a C or C++ library that is already installed on the machine.

It takes the first prefix that has all of the library: those in TENON_PREFIX_PATH, then
TENON_TOOLCHAIN, then the system's.
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "{name}",
    srcs = {libraries},
    hdrs = glob(["include/**"], allow_empty = True),
    defines = {defines},
    includes = ["include"],
    linkopts = {linkopts},
    deps = {deps},
)

[alias(name = name, actual = "{name}") for name in {aliases}]
"""

def multiarch(ctx):
    """The name of the folders in which some systems keep what depends on the processor."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(ctx.os.arch, ctx.os.arch) + "-linux-gnu"

def _prefixes(ctx):
    chosen = ctx.os.environ.get("TENON_PREFIX_PATH", "").split(":") + [ctx.os.environ.get("TENON_TOOLCHAIN")]
    return [prefix for prefix in chosen if prefix] + ["/usr/local", "/usr"]

def _first(ctx, folders, names):
    paths = [ctx.path(folder + "/" + name) for name in names for folder in folders]
    return ([path for path in paths if path.exists] + [None])[0]

def _headers(ctx, prefix, pattern):
    """The files and folders that an entry of `headers` stands for. There are none if it is missing."""
    folder = ctx.path(prefix + "/include")
    if not pattern.endswith("*/"):
        found = _first(ctx, [str(folder), "{}/{}".format(folder, multiarch(ctx))], [pattern])
        return [found] if found else []
    entries = {entry.basename: entry for entry in folder.readdir()} if folder.exists else {}
    matches = [name for name in entries if name.startswith(pattern[:-2])]
    return entries[max(matches, key = lambda name: (len(name), name))].readdir() if matches else []

def _name_at_run_time(library):
    """libfmt.so.9, for a libfmt.so that leads to libfmt.so.9.1.0."""
    stem, is_versioned, version = library.realpath.basename.partition(".so.")
    return "{}.so.{}".format(stem, version.split(".")[0]) if is_versioned else library.basename

def _is_header_only(ctx):
    return ctx.attr.header_only_define and ctx.os.environ.get("TENON_PORTABLE")

def _link_installed(ctx):
    """Returns the names of the libraries, or None if no prefix has everything."""
    for prefix in _prefixes(ctx):
        headers = [_headers(ctx, prefix, pattern) for pattern in ctx.attr.headers]
        folders = [prefix + "/" + folder for folder in ("lib/" + multiarch(ctx), "lib64", "lib")]
        library = _first(ctx, folders, ctx.attr.library)
        if not all(headers) or (ctx.attr.library and not library):
            continue
        for header in [header for found in headers for header in found]:
            ctx.symlink(header, "include/" + header.basename)
        if not library or _is_header_only(ctx):
            return []
        ctx.symlink(library, _name_at_run_time(library))
        return [_name_at_run_time(library)]
    return None

def _download(ctx):
    """Returns the files to compile."""
    ctx.download_and_extract(ctx.attr.source_url, "source", sha256 = ctx.attr.source_sha256)
    for header in ctx.attr.headers:
        ctx.symlink("source/{}/{}".format(ctx.attr.source_folder, header), "include/" + header)
    return ["include/" + file for file in ctx.attr.source_files]

def _installed_library(ctx):
    libraries = _link_installed(ctx)
    if libraries == None and ctx.attr.source_url:
        libraries = _download(ctx)
    elif libraries == None:
        fail("Tenon needs {} ({}), and found it under none of {}. Install it, or add its prefix to TENON_PREFIX_PATH.".format(
            ctx.attr.target,
            ", ".join(ctx.attr.headers + ctx.attr.library[:1]),
            ", ".join(_prefixes(ctx)),
        ))
    ctx.file("BUILD", _BUILD.format(
        name = ctx.attr.target,
        aliases = ctx.attr.aliases,
        defines = [ctx.attr.header_only_define] if _is_header_only(ctx) else [],
        deps = [str(label) for label in ctx.attr.deps],
        libraries = libraries,
        linkopts = ctx.attr.linkopts,
    ))

installed_library = repository_rule(
    implementation = _installed_library,
    attrs = {
        "aliases": attr.string_list(doc = "Other names of the target, which its Bazel module has."),
        "deps": attr.label_list(),
        "header_only_define": attr.string(doc = "With it, a portable build needs no library."),
        "headers": attr.string_list(
            doc = "Files or folders under include/; each is included by its last name. " +
                  "`name*/` stands for what is inside the newest folder that starts so.",
        ),
        "library": attr.string_list(doc = "Names that its archive or shared library may have, best first."),
        "linkopts": attr.string_list(),
        "source_files": attr.string_list(doc = "What to compile, under source_folder."),
        "source_folder": attr.string(doc = "Where the headers are in the download."),
        "source_sha256": attr.string(),
        "source_url": attr.string(doc = "Downloaded if the library is not installed. For those that have no module."),
        "target": attr.string(mandatory = True, doc = "The name of the cc_library."),
    },
    environ = ["TENON_PORTABLE", "TENON_PREFIX_PATH", "TENON_TOOLCHAIN"],
    local = True,
)
