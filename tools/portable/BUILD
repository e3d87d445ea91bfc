load("//tools/build:rules.bzl", "tenon_plugin")
load("//tools/install:install.bzl", "install_files")

[tenon_plugin(
    name = "tenon_" + name,
    srcs = ["loader.cc"],
    local_defines = ["TENON_{}='\"{}\"'".format(key, text) for key, text in [
        ("BACKEND", name),
        ("LIBRARY", library),
        ("NEEDS", needs),
    ]],
    deps = ["//plugins:kit"],
) for name, library, needs in [
    ("mpi", "libmpi.so.40", "Open MPI"),
    ("opencl", "libclblast.so.1", "CLBlast and OpenCL"),
]]

# The plugins that link a vendor's libraries: in a portable build, each behind its loader.
install_files(
    name = "vendor_plugins",
    files = select({
        "//tools/build:portable": {
            ":tenon_mpi": "lib/tenon/plugins/",
            ":tenon_opencl": "lib/tenon/plugins/",
            "//backends/mpi:tenon_mpi": "lib/tenon/plugins/vendor/",
            "//backends/opencl:tenon_opencl": "lib/tenon/plugins/vendor/",
        },
        "//conditions:default": {
            "//backends/mpi:where_it_builds": "lib/tenon/plugins/",
            "//backends/opencl:where_it_builds": "lib/tenon/plugins/",
        },
    }),
    visibility = ["//:__pkg__"],
)

filegroup(
    name = "licences",
    srcs = glob(["licences/*"]),
    visibility = ["//:__pkg__"],
)
