"""The rules that every package uses, with the project's warnings and conventions."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load(":layers.bzl", "check_layer")

_WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"]

# g++ 12 reports these falsely inside std::string, std::vector and std::variant.
_FALSE_ALARMS = ["-Wno-restrict", "-Wno-maybe-uninitialized", "-Wno-stringop-overflow", "-Wno-array-bounds"]

# Results must not depend on the processor: x86-64's baseline has no fused multiply-add, and its
# `char` is signed. Kernels turn contraction on again.
_AS_ON_X86 = ["-ffp-contract=off", "-fsigned-char"]

_COPTS = (
    _WARNINGS +
    select({Label("@rules_cc//cc/compiler:gcc"): _FALSE_ALARMS, "//conditions:default": []}) +
    select({Label("@platforms//cpu:aarch64"): _AS_ON_X86, "//conditions:default": []})
)

def _if_quick(quick, otherwise):
    return select({Label("//tools/build:quick"): quick, "//conditions:default": otherwise})

# The `copts` of code that runs once for each model.
QUICK_COPTS = _if_quick(["-O1"], [])

# What a test needs to run a model.
CPU_PLUGINS = [Label("//backends/cpu:tenon_cpu"), Label("//backends/reference:tenon_reference")]

def _join(name, sources):
    includes = ["'#include \"{}/{}\"'".format(native.package_name(), source) for source in sources]
    native.genrule(
        name = name + "_joined",
        outs = [name + "_joined.cc"],
        cmd = "printf '%s\\n' {} >$@".format(" ".join(includes)),
    )
    return [name + "_joined.cc"]

def tenon_library(name, srcs = [], joined_srcs = [], copts = [], deps = [], **kwargs):
    """A library. Its `joined_srcs` compile as one file, so their private names must differ.

    Small files spend most of their compile time on the same headers. clang-tidy reads each file
    alone, so each needs its own includes.
    """
    check_layer(name, deps)
    cc_library(
        name = name,
        srcs = srcs + (_join(name, joined_srcs) if joined_srcs else []),
        additional_compiler_inputs = joined_srcs,
        copts = _COPTS + copts,
        deps = deps,
        **kwargs
    )

def tenon_binary(name, copts = [], deps = [], **kwargs):
    check_layer(name, deps)
    cc_binary(name = name, copts = _COPTS + copts, deps = deps, **kwargs)

def tenon_plugin(name, copts = [], linkopts = [], **kwargs):
    """A backend: the shared library `lib<name>.so`, which exports only its entry point."""
    exports = Label("//tools/build:plugin.lds")
    tenon_binary(
        name = name,
        additional_linker_inputs = [exports],
        copts = ["-fvisibility=hidden"] + copts,
        linkopts = [
            "-Wl,--version-script=$(location {})".format(exports),
            "-Wl,-soname,lib{}.so.1".format(name),  # The number is the ABI's major version.
            "-Wl,-rpath,$$ORIGIN/../..",
        ] + linkopts,
        linkshared = True,
        **kwargs
    )

def _plugin_path(plugins):
    return {"TENON_PLUGIN_PATH": ":".join(["$(rootpath {})".format(plugin) for plugin in plugins])}

def tenon_test(name, srcs = None, deps = [], copts = [], data = [], env = {}, plugins = [], **kwargs):
    """A GoogleTest program, by default from `<name>.cc`, which finds `plugins` at run time."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        copts = _COPTS + copts,
        data = data + plugins,
        deps = deps + [Label("@gtest//:gtest_main")],
        env = _plugin_path(plugins) | env,
        **kwargs
    )

def tenon_pytest(name, srcs = None, args = [], data = [], plugins = [], tags = [], **kwargs):
    """Runs pytest on `srcs`, by default `<name>.py`. Modules in `data` import by their path."""
    srcs = srcs or [name + ".py"]
    sh_test(
        name = name,
        srcs = [Label("//tools/build:python.sh")],
        args = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"] + args +
               ["$(rootpath {})".format(src) for src in srcs],
        data = srcs + data + plugins,
        env = _plugin_path(plugins),
        # Downloads go to the user's own cache, which a sandbox cannot write.
        tags = tags + (["no-sandbox"] if "download" in tags else []),
        **kwargs
    )

def tenon_script(name, src = None, args = [], data = [], **kwargs):
    """A Python program for `bazel run`, by default `<name>.py`."""
    src = src or name + ".py"
    sh_binary(
        name = name,
        srcs = [Label("//tools/build:python.sh")],
        args = ["$(rootpath {})".format(src)] + args,
        data = [src] + data,
        **kwargs
    )
