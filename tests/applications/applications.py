"""Other people's libraries, unchanged: `applications.py NAME [--tenon [--alone]]`.

It prints the result as JSON, and then the seconds of another run for each line that it reads.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Any]
TEXTS = [f"Sentence {i} is about {'a very ' * i}long afternoon by the river." for i in range(16)]


def sentence_transformers() -> Run:
    model = import_module("sentence_transformers").SentenceTransformer(
        "Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return lambda: model.encode(TEXTS)


def optimum(use_io_binding: bool = False) -> Run:
    folder = f"{os.environ['TENON_MODELS']}/distilgpt2"
    model = import_module("optimum.onnxruntime").ORTModelForCausalLM.from_pretrained(
        folder, use_io_binding=use_io_binding
    )
    prompt = import_module("transformers").AutoTokenizer.from_pretrained(folder)(
        TEXTS[3], return_tensors="pt"
    )
    return lambda: model.generate(
        **prompt, min_new_tokens=24, max_new_tokens=24, do_sample=False, pad_token_id=0
    )


def optimum_with_binding() -> Run:
    return optimum(use_io_binding=True)


def piper() -> Run:
    library, download = import_module("piper"), import_module("huggingface_hub").hf_hub_download
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = library.PiperVoice.load(
        *(download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    )
    plain = library.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return lambda: np.concatenate(
        [each.audio_float_array for each in voice.synthesize(TEXTS[2], plain)]
    )


def silero_vad() -> Run:
    model, torch = import_module("silero_vad").load_silero_vad(onnx=True), import_module("torch")
    moments = np.arange(5 * 16000) / 16000
    sound = np.sin(2 * np.pi * 180 * moments * (1 + 0.1 * np.sin(7 * moments))) ** 9 * np.sin(
        9 * moments
    )
    return lambda: model.audio_forward(torch.from_numpy(sound.astype("f4")), 16000)


def rapidocr() -> Run:
    drawing, page = import_module("cv2"), np.full((320, 960, 3), 255, np.uint8)
    for i, text in enumerate(TEXTS[:4]):
        drawing.putText(
            page, text[:40], (20, 60 + 70 * i), drawing.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2
        )
    engine = import_module("rapidocr").RapidOCR()
    return lambda: list("\n".join(engine(page).txts).encode())


APPLICATIONS = {
    each.__name__: each
    for each in (sentence_transformers, optimum, optimum_with_binding, piper, silero_vad, rapidocr)
}


def hide_the_real_package() -> None:
    machinery = import_module("importlib.machinery").PathFinder
    find = machinery.find_spec
    machinery.find_spec = lambda name, *rest: None if name == "onnxruntime" else find(name, *rest)


def main() -> None:
    if "--alone" in sys.argv:
        hide_the_real_package()
    if "--tenon" in sys.argv:
        import_module("tenon.onnxruntime").install()
    replies, sys.stdout = sys.stdout, sys.stderr
    run = APPLICATIONS[sys.argv[1]]()
    result = np.asarray(run()).tolist()
    has_real = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    print(json.dumps({"result": result, "has_real": has_real}), file=replies, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        run()
        print(time.perf_counter() - start, file=replies, flush=True)


if __name__ == "__main__":
    main()
