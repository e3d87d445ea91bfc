"""The rule sets that Bazel would download, taken from Debian or reduced to what Bazel asks of them."""

def _generated(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_generated_repository = repository_rule(implementation = _generated, attrs = {"files": attr.string_dict()})

_DEBIAN = {
    "bazel_skylib": "/usr/share/bazel/tools/skylib",
    "rules_cc": "/usr/share/bazel/rules/cc",
}

_GENERATED = {
    "remote_coverage_tools": {
        "BUILD": "\n".join([
            'package(default_visibility = ["//visibility:public"])',
            'filegroup(name = "coverage_report_generator")',
            'filegroup(name = "lcov_merger")',
        ]),
    },
    "rules_license": {
        "rules/BUILD": "",
        "rules/license.bzl": "def license(**kwargs):\n    native.filegroup(name = kwargs['name'])\n",
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": "py_binary = native.py_binary\npy_test = native.py_test\n",
    },
}

def offline_rules():
    """Declares each rule set that the workspace has not declared itself."""
    for name, path in _DEBIAN.items():
        if not native.existing_rule(name):
            native.local_repository(name = name, path = path)
    for name, files in _GENERATED.items():
        if not native.existing_rule(name):
            _generated_repository(name = name, files = files)
