"""Which of the project's packages may depend on which.

Visibility hides what is private, but cannot keep a layer off a public target. This does.
"""

# Beside a layer's own targets. Tests, examples and docs may use whatever they can see.
_ALLOWED = {
    "abstract": [],
    "backends": ["//plugins:kit"],
    "cli": ["//sdk", "//formats", "//runtime/conformance"],
    "compiler": ["//abstract", "//effects", "//plugins:vocabulary"],
    "effects": ["//abstract"],
    "ffi": [],
    "formats": ["//compiler", "//abstract", "//ffi", "//plugins:narrow_floats"],
    "plugins": ["//ffi"],
    "python": ["//sdk", "//ffi"],
    "runtime": ["//compiler", "//effects", "//plugins", "//ffi"],
    "sdk": ["//runtime", "//formats", "//compiler", "//abstract", "//effects", "//ffi"],
}

def check_layer(name, deps):
    """Fails if a target of the present package depends on a layer that it may not.

    Args:
      name: The target's name.
      deps: Its dependencies.
    """
    package = native.package_name()
    layer = package.partition("/")[0]
    if layer not in _ALLOWED:
        return
    allowed = _ALLOWED[layer] + ["//" + layer]
    for dep in deps:
        label = native.package_relative_label(dep)
        if label.workspace_name != Label("//:BUILD").workspace_name:
            continue
        place = "//{}/".format(label.package)
        if not any([place.startswith(each + "/") or dep == each for each in allowed]):
            fail("//{}:{} may not depend on {}; see docs/architecture.md".format(package, name, dep))
