workspace(name = "tenon")

load("//tools/build:dependencies.bzl", "tenon_dependencies")

tenon_dependencies()
