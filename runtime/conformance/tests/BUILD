load("//runtime/conformance:defs.bzl", "tenon_conformance_test")

# Against itself, this tries strides, guards, and the check's own cases.
tenon_conformance_test(
    name = "reference_test",
    cases = 8,
    plugin = "//backends/reference:tenon_reference",
)
