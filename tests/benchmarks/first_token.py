"""`first_token.py tenon|onnxruntime MODEL [CACHE]`: what a new process pays to open a decoder."""

import importlib
import json
import os
import re
import sys
import time
from pathlib import Path

import numpy as np

runtime, path = importlib.import_module(sys.argv[1]), sys.argv[2]
token = np.ones((1, 1), np.int64)
feed = {"input_ids": token, "attention_mask": token, "position_ids": token - 1}
start = time.perf_counter()
if sys.argv[1] == "tenon":
    folder = next(iter(sys.argv[3:]), None)
    runtime.load(path, state="auto", backend="cpu", cache=folder).session().run(feed)
else:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = runtime.InferenceSession(path, options)
    cache = (port for port in session.get_inputs() if port.name not in feed)
    session.run(None, feed | {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), "f") for x in cache})
seconds = time.perf_counter() - start
# Not getrusage, which would count the parent from before exec.
kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
print(json.dumps({"seconds": seconds, "megabytes": int(kilobytes) * 1024 / 1e6}))
