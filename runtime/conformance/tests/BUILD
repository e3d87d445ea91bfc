load("//runtime/conformance:defs.bzl", "tenon_conformance_test")

# Against itself, this tries strides, guards, and the check's own cases.
tenon_conformance_test(
    name = "reference_test",
    cases = 8,
    plugin = "//backends/reference:tenon_reference",
)

# What a precision changes: the operations whose weights a backend may store narrowly.
PRODUCTS = [
    "conv",
    "conv_transpose",
    "fused_conv",
    "fused_matmul",
    "fused_weights",
    "matmul",
    "matmul_quantized",
]

# At f32 these run among each backend's own tests.
[tenon_conformance_test(
    name = "cpu_{}_{}_test".format(instructions, precision),
    env = {"TENON_CPU_ISA": instructions},
    only = PRODUCTS,
    options = {"precision": precision},
    plugin = "//backends/cpu:tenon_cpu",
) for instructions in [
    "baseline",
    "avx2",
    "avx512",
] for precision in [
    "bf16",
    "int8",
]]
