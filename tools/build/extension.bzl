"""Tenon's outside libraries, for MODULE.bazel."""

load(":dependencies.bzl", "LIBRARIES")
load(":installed_library.bzl", "installed_library")

def _installed_libraries(_ctx):
    for name, library in LIBRARIES.items():
        installed_library(name = name, target = name, **library)

installed_libraries = module_extension(implementation = _installed_libraries)
