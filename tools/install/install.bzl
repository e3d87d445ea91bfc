"""Rules that lay out an installed Tenon."""

load("@rules_cc//cc:defs.bzl", "CcInfo")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")

InstallInfo = provider("Files and their places in a prefix.", fields = {"files": "{path in the prefix: File}"})

def _destination(file, place):
    if place == "include/":
        return place + file.path.rpartition("/include/")[2]
    return place + file.basename if place.endswith("/") else place

def _collect(ctx):
    files = {}
    for part in ctx.attr.parts:
        files.update(part[InstallInfo].files)
    for target, place in ctx.attr.files.items():
        files.update({_destination(file, place): file for file in target.files.to_list()})
    return files

_CONTENTS = {
    "files": attr.label_keyed_string_dict(
        allow_files = True,
        doc = "{target: path}. A path that ends in / is a folder; include/ keeps subfolders.",
    ),
    "parts": attr.label_list(providers = [InstallInfo], doc = "Other install_files."),
}

def _install_files(ctx):
    return [InstallInfo(files = _collect(ctx))]

install_files = rule(implementation = _install_files, attrs = _CONTENTS, doc = "A part of a prefix.")

# The linker looks for libtenon.so, and so do programs that were linked against release 1.0.
_COPY_EACH = """
while (($#)); do
  mkdir -p "${2%/*}" && cp -L "$1" "$2" || exit
  if [[ $2 == */libtenon.so.* ]]; then ln -s "${2##*/}" "${2%.*}"; fi
  shift 2
done
"""

def _install_tree(ctx):
    files = _collect(ctx)
    tree = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run_shell(
        inputs = files.values(),
        outputs = [tree],
        command = _COPY_EACH,
        arguments = [path for place, file in files.items() for path in (file.path, tree.path + "/" + place)],
        mnemonic = "InstallTree",
        execution_requirements = {"no-cache": ""},
    )
    return [DefaultInfo(files = depset([tree]), runfiles = ctx.runfiles([tree])), InstallInfo(files = files)]

install_tree = rule(
    implementation = _install_tree,
    attrs = _CONTENTS,
    doc = "A folder laid out as the install is. A test finds it at $(rootpath).",
)

def _headers_of(ctx):
    headers = ctx.attr.library[CcInfo].compilation_context.headers.to_list()
    return [DefaultInfo(files = depset([file for file in headers if file.extension == "h"]))]

headers_of = rule(
    implementation = _headers_of,
    attrs = {"library": attr.label(mandatory = True, providers = [CcInfo])},
    doc = "The headers of an outside library, whether it is installed or a module.",
)

def _shared_libraries_of(ctx):
    return [DefaultInfo(files = depset([
        file.resolved_symlink_dynamic_library
        for library in ctx.attr.libraries
        for linked in library[CcInfo].linking_context.linker_inputs.to_list()
        if linked.owner.workspace_name == library.label.workspace_name
        for file in linked.libraries
        if file.dynamic_library and not (file.static_library or file.pic_static_library)
    ]))]

shared_libraries_of = rule(
    implementation = _shared_libraries_of,
    attrs = {"libraries": attr.label_list(providers = [CcInfo])},
    doc = "What a program that links `libraries` needs at run time. Those built from source need nothing.",
)

def _own_objects(ctx, library):
    return [
        file
        for linked in library[CcInfo].linking_context.linker_inputs.to_list()
        if linked.owner.package == ctx.label.package and linked.owner.workspace_name == ctx.label.workspace_name
        for archive in linked.libraries
        for file in archive.pic_objects or archive.objects or []
    ]

def _static_archive(ctx):
    excluded = _own_objects(ctx, ctx.attr.without) if ctx.attr.without else []
    objects = [file for file in _own_objects(ctx, ctx.attr.library) if file not in excluded]
    toolchain = find_cc_toolchain(ctx)
    archive = ctx.actions.declare_file("lib{}.a".format(ctx.label.name))
    ctx.actions.run_shell(
        inputs = objects,
        outputs = [archive],
        command = '"$@"',
        arguments = [toolchain.ar_executable, "qcsD"] + [file.path for file in [archive] + objects],
        tools = toolchain.all_files,
        mnemonic = "StaticArchive",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([archive]))]

static_archive = rule(
    implementation = _static_archive,
    attrs = {
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "without": attr.label(providers = [CcInfo], doc = "A library whose objects are left out."),
    },
    toolchains = use_cc_toolchain(),
    doc = "`lib<name>.a`, with the objects of `library` and of what it needs from this package.",
)
