"""The outside libraries that have no module, for MODULE.bazel."""

load(":dependencies.bzl", "LIBRARIES", "OPTIONAL_LIBRARIES")
load(":installed_library.bzl", "installed_library")
load(":optional_library.bzl", "optional_library")

def _other_libraries(ctx):
    for name in ["minizip", "protozero", "python", "tvm_ffi", "xbyak"]:
        installed_library(name = name, target = name, **LIBRARIES[name])
    for name, library in OPTIONAL_LIBRARIES.items():
        optional_library(name = name, target = name, **library)
    return ctx.extension_metadata(reproducible = True)

other_libraries = module_extension(implementation = _other_libraries)
