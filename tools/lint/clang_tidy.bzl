"""clang-tidy as an aspect, so that a file is checked again only when it or its headers change."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

def _flags(target, ctx):
    context = target[CcInfo].compilation_context
    flags = ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()]
    flags += ["-I" + folder for folder in context.includes.to_list()]
    flags += ["-iquote" + folder for folder in context.quote_includes.to_list()]
    flags += ["-isystem" + folder for folder in context.system_includes.to_list()]
    return flags + [flag for flag in ctx.rule.attr.copts if flag.startswith(("-m", "-D", "-I"))] + ["-w"]

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name or not hasattr(ctx.rule.attr, "copts"):
        return []
    reports = []
    for source in ctx.rule.files.srcs + getattr(ctx.rule.files, "additional_compiler_inputs", []):
        if source.extension not in ("c", "cc") or not source.is_source:
            continue
        report = ctx.actions.declare_file("_tidy/{}/{}.ok".format(target.label.name, source.short_path))
        standard = "-std=gnu11" if source.extension == "c" else "-std=c++20"
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [target[CcInfo].compilation_context.headers]),
            outputs = [report],
            command = 'clang-tidy --quiet --config-file="$2" "${@:3}" >"$1" 2>&1 || { cat "$1"; exit 1; }',
            arguments = [report.path, ctx.file._config.path, source.path, "--", standard] + _flags(target, ctx),
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
            use_default_shell_env = True,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
