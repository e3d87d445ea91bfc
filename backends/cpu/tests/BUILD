load("//runtime/conformance:defs.bzl", "tenon_conformance_test")
load("//tools/build:rules.bzl", "tenon_test")

tenon_test(
    name = "plan_test",
    deps = ["//backends/cpu:planner"],
)

# All that multiplies, which is where instruction sets and precisions differ most.
PRODUCTS = [
    "attention",
    "attention_gradient",
    "conv",
    "conv_weight_gradient",
    "conv_integer",
    "conv_transpose",
    "fused_attention",
    "fused_conv",
    "fused_dequantize",
    "fused_matmul",
    "fused_weights",
    "masked_attention",
    "grown_conv",
    "grown_matmul",
    "matmul",
    "matmul_blocks",
    "matmul_integer",
    "matmul_narrow",
    "matmul_quantized",
]

# On a machine without one of these, its test repeats the next lower.
[tenon_conformance_test(
    name = name + "_test",
    cases = 12,
    env = {"TENON_CPU_ISA": name},
    plugin = "//backends/cpu:tenon_cpu",
) for name in [
    "avx2",
    "avx512",
    "baseline",
]]

[tenon_conformance_test(
    name = "{}_{}_test".format(name, precision),
    cases = 8 if name == "amx_emulated" else 24,
    env = {"TENON_CPU_ISA": name},
    only = PRODUCTS,
    options = {"precision": precision},
    plugin = "//backends/cpu:tenon_cpu",
) for name, precision in [
    ("amx_emulated", "bf16"),
    ("avx2", "bf16"),
    ("avx2", "int8"),
    ("avx512", "bf16"),
    ("avx512", "int8"),
    ("avx512_plain", "int8"),
    ("avx_vnni", "int8"),
    ("baseline", "bf16"),
    ("baseline", "int8"),
]]
