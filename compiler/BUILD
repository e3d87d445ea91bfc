package_group(
    name = "users",
    packages = [
        "//compiler/...",
        "//formats/...",
        "//runtime/...",
        "//sdk/...",
        "//tests/...",
    ],
)
