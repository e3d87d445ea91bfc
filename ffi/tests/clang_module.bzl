"""Builds a shared library with clang, whatever compiler Bazel uses."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

def _clang_module(ctx):
    headers = ctx.attr.library[CcInfo].compilation_context
    output = ctx.actions.declare_file("lib{}.so".format(ctx.label.name))
    compiler = ["clang", "-std=c11"] if ctx.file.src.extension == "c" else ["clang++", "-std=c++20"]
    folders = headers.includes.to_list() + headers.system_includes.to_list()
    ctx.actions.run_shell(
        inputs = depset([ctx.file.src], transitive = [headers.headers]),
        outputs = [output],
        command = '"$@"',
        arguments = compiler + ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror"] +
                    ["-I" + folder for folder in folders] + [ctx.file.src.path, "-o", output.path],
        mnemonic = "ClangModule",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

clang_module = rule(
    implementation = _clang_module,
    attrs = {
        "library": attr.label(providers = [CcInfo], doc = "A library that is all headers."),
        "src": attr.label(allow_single_file = [".c", ".cc"]),
    },
)
