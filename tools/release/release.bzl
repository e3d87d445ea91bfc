"""What makes a folder a library that another project can take alone."""

load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:rules.bzl", "tenon_binary", "tenon_library")
load("//tools/install:install.bzl", "install_files", "static_archive")

_PUBLIC = ["//visibility:public"]

def _tool(name):
    return Label("//tools/release:" + name)

def release(libraries, needs = {}, system_libraries = {}, example_deps = None):
    """Declares `:version`, `:archive`, `:readme_test` and `:installed` for this package.

    The package has a VERSION, a README.md and an include/ folder, and its main library depends on
    `:version`, which provides tenon/NAME/version.h and stops the build if a sibling is out of range.

    Args:
      libraries: {CMake target without `tenon::`: Bazel target}. The main one comes first, and the
        others link it.
      needs: {sibling: range}, such as {"abstract": ">=1.0.0 <2.0.0"}.
      system_libraries: {CMake target: what else it links}, such as {"ffi": ["dl"]}.
      example_deps: What the README's first C++ block links; by default the main library.
    """
    name = native.package_name()
    bounds = [_bounds(sibling, text) for sibling, text in needs.items()]
    version(needs)
    _source_archive(name, needs)
    _installed(name, libraries, bounds, system_libraries)
    readme_example(name = "readme", deps = example_deps or libraries.values()[:1])

def readme_example(name, deps, language = "cpp", index = 1, page = "README.md", **kwargs):
    """`<name>_test` builds and runs one fenced block of a page.

    If the next fenced block is marked `text`, the program must print exactly that.
    """
    source = name + ("_example.c" if language == "c" else "_example.cc")
    script = _tool("readme_block.sh")
    native.genrule(
        name = name + "_blocks",
        srcs = [page],
        outs = [source, name + "_output.txt"],
        cmd = "$(location {}) $< {} {} $(OUTS)".format(script, language, index),
        tools = [script],
        visibility = [Label("//tests/downstream:__pkg__")],
    )
    tenon_binary(name = name + "_example", srcs = [source], copts = ["-O0"], deps = deps, testonly = True)
    files = [name + "_example", name + "_output.txt"]
    sh_test(
        name = name + "_test",
        srcs = [_tool("expect_output.sh")],
        args = ["$(rootpath {})".format(file) for file in files],
        data = files + kwargs.pop("data", []),
        **kwargs
    )

def _bounds(sibling, text):
    parts = text.split(" ")
    if len(parts) != 2 or not parts[0].startswith(">=") or not parts[1].startswith("<"):
        fail('the range for {} must read like ">=1.0.0 <2.0.0", not "{}"'.format(sibling, text))
    return " ".join([sibling, parts[0][2:], parts[1][1:]])

def version(needs = {}):
    """Declares only `:version`, for a package that is not released alone.

    Args:
      needs: As for `release`.
    """
    name = native.package_name()
    bounds = [_bounds(sibling, text) for sibling, text in needs.items()]
    header = "generated/include/tenon/{}/version.h".format(name)
    script = _tool("version_header.sh")
    native.genrule(
        name = "version_header",
        srcs = ["VERSION"],
        outs = [header],
        cmd = "$(location {}) {} $< {} >$@".format(script, name, " ".join(bounds)),
        tools = [script],
    )

    # Compiling the header checks the ranges, whether or not any other file includes it.
    native.genrule(
        name = "version_source",
        outs = ["version_check.c"],
        cmd = "echo '#include \"tenon/{}/version.h\"' >$@".format(name),
    )
    tenon_library(
        name = "version",
        srcs = ["version_check.c"],
        hdrs = [header],
        includes = ["generated/include"],
        linkstatic = True,
        visibility = _PUBLIC,
        deps = ["//{}:version".format(sibling) for sibling in needs],
    )

def _source_archive(name, needs):
    native.filegroup(
        name = "sources",
        srcs = native.glob(["**"]) + ["//{}:sources".format(sibling) for sibling in needs],
        visibility = _PUBLIC,
    )
    script = _tool("source_archive.sh")
    native.genrule(
        name = "archive",
        srcs = [":sources", Label("//:workspace_sources")],
        outs = ["tenon-{}.tar.gz".format(name)],
        cmd = "$(location {}) {} $@ $(SRCS)".format(script, name),
        tools = [script],
        visibility = _PUBLIC,
    )

def _installed(name, libraries, bounds, system_libraries):
    files = {}
    targets = []
    for target, label in libraries.items():
        is_main = not targets
        static_archive(
            name = "tenon_" + target,
            library = label,
            without = None if is_main else libraries.values()[0],
        )
        files[":tenon_" + target] = "lib/"
        linked = [bound.split(" ")[0] for bound in bounds] if is_main else libraries.keys()[:1]
        targets.append(" ".join([target] + ["tenon::" + other for other in linked] + system_libraries.get(target, [])))

    templates = {"config.cmake": _tool("config.cmake.in"), "config-version.cmake": _tool("config-version.cmake.in")}
    fill = "s/@NAME@/{}/g; s/@VERSION@/$$version/g; s/@NEEDS@/{}/; s/@TARGETS@/{}/".format(name, ";".join(bounds), ";".join(targets))
    for suffix, template in templates.items():
        file = "tenon_{}-{}".format(name, suffix)
        native.genrule(
            name = suffix.replace(".", "_"),
            srcs = ["VERSION", template],
            outs = [file],
            cmd = "version=$$(tr -cd 0-9. <$(location VERSION)); sed \"{}\" $(location {}) >$@".format(fill, template),
        )
        files[file] = "lib/cmake/tenon_{}/".format(name)

    native.filegroup(name = "headers", srcs = native.glob(["include/**"]) + [":version_header"])
    install_files(name = "installed", files = files | {":headers": "include/"}, visibility = _PUBLIC)
