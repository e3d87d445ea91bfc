load("//runtime/conformance:defs.bzl", "tenon_conformance_test")
load("//tools/build:rules.bzl", "tenon_binary", "tenon_plugin", "tenon_pytest", "tenon_test")

tenon_plugin(
    name = "twin",
    testonly = True,
    srcs = ["twin.cc"],
    copts = ["-O0"],
    deps = [
        "//backends/cuda:compiler",
        "//backends/gpu",
        "//backends/opencl:device",
    ],
)

# PoCL takes half a second to build a kernel, so these try two cases of each kind of kernel.
QUICK = [name + "/f32/" + number for number in "13".elems() for name in [
    "argmax",
    "argsort",
    "attention",
    "concat",
    "conv",
    "cumsum",
    "fused_elementwise",
    "fused_matmul",
    "fused_mixture",
    "fused_norm",
    "fused_reduction",
    "gather",
    "gather_pages",
    "decode_blocks",
    "matmul_blocks",
    "matmul_narrow",
    "matmul_quantized",
    "resample",
    "rotary",
    "top_k",
    "masked_attention",
    "matmul",
    "pad",
    "pool",
    "scatter",
    "softmax",
    "store",
]] + [
    "add/f16/1",
    "attention/bf16/1",
    "conv/f16/1",
    "fused_matmul/bf16/1",
    "matmul_quantized/f16/1",
    "div/i32/1",
]

# PoCL keeps what it has compiled in the user's cache, which a sandbox cannot write.
TAGS = [
    "no-sandbox",
    "slow",
]

tenon_conformance_test(
    name = "opencl_test",
    only = QUICK + ["large_matmul"],
    plugin = "//backends/opencl:tenon_opencl",
    tags = TAGS,
)

tenon_conformance_test(
    name = "nvrtc_test",
    only = QUICK,
    plugin = ":twin",
    tags = TAGS,
)

tenon_test(
    name = "gemm_test",
    deps = ["//backends/gpu"],
)

tenon_pytest(
    name = "opencl_models_test",
    timeout = "long",
    data = [
        "//backends/opencl:tenon_opencl",
        "//python",
        "//tests/language:tiny.py",
        "//tests/models:comparison.py",
        "//tests/models:tiny_decoder.py",
    ],
    tags = [
        "download",
        "slow",
    ],
)

tenon_binary(
    name = "libstand_in.so",
    testonly = True,
    srcs = glob(
        ["stand_in/*"],
        exclude = ["stand_in/kernel_prelude.h"],
    ),
    copts = ["-O0"],
    linkshared = True,
    deps = ["@cuda"],
)

tenon_pytest(
    name = "stand_in_test",
    data = [
        "stand_in/kernel_prelude.h",
        ":libstand_in.so",
        "//python",
        "//tests/language:tiny.py",
    ],
)

# Unpack it on a machine with a GPU, and run tenon-gpu/run.sh.
genrule(
    name = "bundle",
    srcs = [
        "benchmark.py",
        "networks.py",
        "run.sh",
        "//backends/cuda:tenon_cuda",
        "//python",
    ],
    outs = ["tenon-gpu.tar.gz"],
    cmd = """
        stage=$$(mktemp -d)/tenon-gpu && mkdir $$stage
        cp -rL --no-preserve=ownership $(location //python) $(location benchmark.py) $(location networks.py) $(location run.sh) $$stage
        chmod -R u+w $$stage && tar -czf $@ -C $$stage/.. tenon-gpu && rm -r $$(dirname $$stage)
    """,
)
