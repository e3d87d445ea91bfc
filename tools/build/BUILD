exports_files([
    "plugin.lds",
    "python.sh",
])
