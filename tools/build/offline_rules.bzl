"""The rule sets that a WORKSPACE would download, reduced to what Bazel 7 and Tenon ask of them.

Bazel 7 still has these rules built in, so each file only passes them on under its module's name.
With Bzlmod, the real modules are used instead.
"""

def _generated(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_generated_repository = repository_rule(implementation = _generated, attrs = {"files": attr.string_dict()})

def _rules(names):
    return "".join(["{0} = native.{0}\n".format(name) for name in names])

def _file_for_each(folder, names):
    return {"{}/{}.bzl".format(folder, name): _rules([name]) for name in names}

def _passed_on(label, names):
    """A file that has `names` as they are in `label`."""
    aliases = ", ".join(['_{0} = "{0}"'.format(name) for name in names])
    return 'load("{}", {})\n'.format(label, aliases) + "".join(["{0} = _{0}\n".format(name) for name in names])

_CC_RULES = ["cc_binary", "cc_import", "cc_library", "cc_shared_library", "cc_test"]
_OTHER_CC_RULES = ["cc_proto_library", "cc_toolchain", "cc_toolchain_suite", "objc_library"]

_GENERATED = {
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(**kwargs):\n    native.filegroup(name = kwargs['name'])\n",
    },
    "remote_coverage_tools": {
        "BUILD": "\n".join([
            'package(default_visibility = ["//visibility:public"])',
            'filegroup(name = "coverage_report_generator")',
            'filegroup(name = "lcov_merger")',
        ]),
    },
    "rules_cc": _file_for_each("cc", _CC_RULES) | {
        "cc/BUILD": "",
        "cc/action_names.bzl": _passed_on("@bazel_tools//tools/build_defs/cc:action_names.bzl", ["ACTION_NAMES"]),
        "cc/common/BUILD": "",
        # A file cannot both read a built-in name and define it.
        "cc/common/built_in.bzl": "built_in = struct(CcInfo = CcInfo, cc_common = cc_common)\n",
        "cc/common/cc_common.bzl": 'load(":built_in.bzl", "built_in")\ncc_common = built_in.cc_common\n',
        "cc/common/cc_info.bzl": 'load(":built_in.bzl", "built_in")\nCcInfo = built_in.CcInfo\n',
        "cc/compiler/BUILD": "\n".join([
            'package(default_visibility = ["//visibility:public"])',
            'config_setting(name = "clang", flag_values = {"@bazel_tools//tools/cpp:compiler": "clang"})',
            'config_setting(name = "gcc", flag_values = {"@bazel_tools//tools/cpp:compiler": "gcc"})',
        ]),
        "cc/defs.bzl": 'load("//cc/common:built_in.bzl", "built_in")\n' +
                       "CcInfo = built_in.CcInfo\ncc_common = built_in.cc_common\n" +
                       _rules(_CC_RULES + _OTHER_CC_RULES),
        "cc/find_cc_toolchain.bzl": _passed_on("@bazel_tools//tools/cpp:toolchain_utils.bzl", ["find_cpp_toolchain", "use_cpp_toolchain"]) +
                                    "find_cc_toolchain = find_cpp_toolchain\nuse_cc_toolchain = use_cpp_toolchain\n",
    },
    "rules_license": {
        "rules/BUILD": "",
        "rules/license.bzl": "def license(**kwargs):\n    native.filegroup(name = kwargs['name'])\n",
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": _rules(["py_binary", "py_test"]),
    },
    "rules_shell": _file_for_each("shell", ["sh_binary", "sh_library", "sh_test"]) | {"shell/BUILD": ""},
}

def offline_rules():
    """Declares each rule set that the workspace has not declared itself."""
    for name, files in _GENERATED.items():
        if not native.existing_rule(name):
            _generated_repository(name = name, files = files)
