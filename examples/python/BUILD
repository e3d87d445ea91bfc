filegroup(
    name = "scripts",
    srcs = glob(["*.py"]),
    visibility = [
        "//examples/python/tests:__pkg__",
        "//tests/benchmarks:__pkg__",
    ],
)
