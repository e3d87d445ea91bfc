"""Runs the conformance check on a backend as a test."""

load("@rules_shell//shell:sh_test.bzl", "sh_test")

def tenon_conformance_test(name, plugin, only = [], cases = 24, options = {}, data = [], env = {}, **kwargs):
    """Checks `plugin` against the reference backend.

    Args:
      name: The test's name.
      plugin: A tenon_plugin.
      only: Each is "operation", "operation/dtype" or "operation/dtype/number". Empty allows all.
      cases: For each operation in its main dtype. Other common dtypes get a third, rare ones an eighth.
      options: Given to the plugin when it is opened.
      data: What else the plugin needs.
      env: The test's environment.
      **kwargs: For sh_test.
    """
    reference = native.package_relative_label("//backends/reference:tenon_reference")
    sh_test(
        name = name,
        srcs = [Label("//runtime/conformance:driver")],
        args = ["$(rootpath {})".format(plugin), "cases={}".format(cases), "timeout=280"] +
               ["only=" + each for each in only] +
               ["{}={}".format(option, value) for option, value in options.items()],
        data = depset([reference, native.package_relative_label(plugin)]).to_list() + data,
        env = {"TENON_PLUGIN_PATH": "$(rootpath {})".format(reference)} | env,
        **kwargs
    )
