load("//tools/build:rules.bzl", "tenon_pytest")

exports_files([
    "comparison.py",
    "tiny_decoder.py",
])

tenon_pytest(
    name = "published_test",
    timeout = "long",
    data = [
        "comparison.py",
        "//python",
    ],
    tags = ["download"],
)

# check.sh exports the models, and runs this.
tenon_pytest(
    name = "exported_test",
    timeout = "long",
    data = [
        "comparison.py",
        "//python",
    ],
    tags = ["manual"],
)

# The same for the zoo.
tenon_pytest(
    name = "zoo_test",
    timeout = "long",
    data = [
        "comparison.py",
        "//python",
    ],
    tags = ["manual"],
)

tenon_pytest(
    name = "silero_test",
    data = [
        "comparison.py",
        "//python",
    ],
)

# .ci/run exports this one decoder, and runs these two.
tenon_pytest(
    name = "decoder_test",
    timeout = "long",
    srcs = ["exported_test.py"],
    args = ["-kdistilgpt2"],
    data = [
        "comparison.py",
        "//python",
    ],
    tags = [
        "manual",
        "no-sandbox",
    ],
)

tenon_pytest(
    name = "fallbacks_test",
    timeout = "long",
    data = [
        "fallbacks.txt",
        "//python",
    ],
    tags = [
        "download",
        "manual",
    ],
)

tenon_pytest(
    name = "language_test",
    timeout = "long",
    data = [
        "//:LICENSE",
        "//python",
        "//tests/language:serving.py",
    ],
    tags = ["download"],
)
