"""`make_model.py OUT.onnx` makes digits.onnx, by training an ONNX model that starts as noise.

The data is scikit-learn's copy of Optical Recognition of Handwritten Digits, by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.
"""

import sys
from typing import Any

import numpy as np
import onnx.parser
import tenon
import tenon.numpy as tnp
from onnx import numpy_helper
from sklearn.datasets import load_digits

UNTRAINED = """<ir_version: 10, opset_import: ["": 21]>
digits (float[batch, 8, 8] image) => (int64[batch] digit, float[batch, 10] chances) {
    pixels = Flatten(image)
    sums = Gemm <alpha = 0.0625> (pixels, w1, b1)
    hidden = Relu(sums)
    scores = Gemm(hidden, w2, b2)
    chances = Softmax(scores)
    digit = ArgMax <axis = 1, keepdims = 0> (scores)
}"""

proto, random = onnx.parser.parse_model(UNTRAINED), np.random.default_rng(0)
for name, shape in {"w1": (64, 32), "b1": (32,), "w2": (32, 10), "b2": (10,)}.items():
    proto.graph.initializer.append(
        numpy_helper.from_array(random.normal(0, 0.1, shape).astype("f"), name)
    )
model = tenon.load_from_memory(proto.SerializeToString(), trainable=["*"])
parameters, data = model.parameters(), load_digits()
optimiser = tenon.AdamW(parameters)


def loss(parameters: Any, images: Any, digits: Any) -> Any:
    chances = model({"image": images, **parameters})["chances"]
    return -tnp.log(tnp.take_along_axis(chances, digits[:, None], 1)).mean()


step = tenon.jit(lambda *batch: optimiser.step(tenon.grad(loss)(parameters, *batch), 0.01))
for _ in range(300):
    step(data.images, data.target)
model.save_onnx(parameters, sys.argv[1])
