"""Says a text with a Piper voice, into a WAV file. The piper-tts package has the phonemiser."""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
import tenon
from huggingface_hub import hf_hub_download
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text")
parser.add_argument("output", help="the WAV file to write")
arguments = parser.parse_args()

session = tenon.load(hf_hub_download("rhasspy/piper-voices", VOICE)).session()
voice = json.loads(Path(hf_hub_download("rhasspy/piper-voices", VOICE + ".json")).read_bytes())
scales = [voice["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
with wave.open(arguments.output, "wb") as file:
    file.setparams((1, 2, voice["audio"]["sample_rate"], 0, "NONE", ""))
    for sentence in EspeakPhonemizer().phonemize(voice["espeak"]["voice"], arguments.text):
        ids = phonemes_to_ids(sentence, voice["phoneme_id_map"])
        samples = session.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})[
            "output"
        ]
        file.writeframes((np.asarray(samples).clip(-1, 1) * 32767).astype("<i2").tobytes())
