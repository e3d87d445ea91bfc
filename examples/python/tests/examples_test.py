import re
import subprocess
import sys
import wave

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import tenon.text
import tokenizers

from tests.models.tiny_decoder import WORDS, tiny_decoder

MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "btl",
    "self,vader",
    "-n",
    "2",
]


def run(name, *arguments, **options):
    command = [sys.executable, f"examples/python/{name}.py", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_search_finds_a_paragraph_that_shares_no_word_with_the_query(tmp_path):
    (tmp_path / "a.txt").write_text(
        "Interest rates rose again.\r\n\r\nKnead the dough, then bake it.", "utf-8-sig"
    )
    (tmp_path / "b.md").write_text("Jupiter has many moons.")
    assert "Knead" in run("search", tmp_path, "making bread").splitlines()[0]


def test_fine_tuning_lowers_the_loss_and_onnx_runtime_loads_the_result(tmp_path):
    (tmp_path / "pairs.tsv").write_text(
        "a red apple\tthe ocean\nthe sea\tan engine\na fast car\tfruit salad\n"
    )
    losses = re.findall(
        r"loss (.*)",
        run("fine_tune", tmp_path / "pairs.tsv", tmp_path / "tuned.onnx", "--epochs=20"),
    )
    assert float(losses[-1]) < float(losses[0]) / 10
    assert len(onnxruntime.InferenceSession(tmp_path / "tuned.onnx").get_inputs()) == 3


def test_undo_returns_to_the_same_continuation(tmp_path):
    (tmp_path / "model.onnx").write_bytes(tiny_decoder())
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, unk_token="w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    first, second, undone, other, _, again = run(
        "generate", tmp_path, input="w1 w2\nw3\nundo\nw4\nundo\nw3\n"
    ).splitlines()
    assert (undone, again) == (first, second)
    assert other != second


def test_speech_is_a_few_seconds_of_sound(tmp_path):
    run("speak", "Hello there. This is a voice.", tmp_path / "speech.wav")
    with wave.open(str(tmp_path / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        assert 1 < len(samples) / file.getframerate() < 5
    assert samples.std() > 500


def test_a_convolutional_network_learns_digits():
    assert float(run("convnet", "--epochs=6").split()[-1]) > 0.93


def lora_losses(text):
    return [float(each) for each in re.findall(r"loss ([\d.]+)", text)]


@pytest.fixture
def lora_arguments(tmp_path):
    (tmp_path / "text.txt").write_text("The password of the old mill is marmalade. " * 8)
    return [tmp_path / "text.txt", tmp_path / "adapter", "--length=24", "--batch=2"]


def test_lora_teaches_a_text_and_load_applies_the_adapter(lora_arguments):
    losses = lora_losses(run("lora", *lora_arguments, "--steps=12", "--rate=3e-3"))
    assert losses[-1] < losses[0] / 3
    model = tenon.text.LanguageModel("HuggingFaceTB/SmolLM2-135M", adapter=lora_arguments[1])
    assert "marmalade" in "".join(
        model.complete("The password of the old mill is", temperature=0, max_tokens=4)
    )

    command = [*MPIRUN, sys.executable, "examples/python/lora.py", *lora_arguments]
    shared = subprocess.check_output([*command, "--steps=3", "--rate=3e-3", "--mpi"], text=True)
    np.testing.assert_allclose(lora_losses(shared), losses[:3], rtol=1e-3)


def test_lora_undoes_a_step_that_does_harm(lora_arguments):
    assert "step 1 is undone" in run("lora", *lora_arguments, "--steps=2", "--rate=10")
    tensors = safetensors.numpy.load_file(lora_arguments[1] / "adapter_model.safetensors")
    assert not any(x.any() for name, x in tensors.items() if "lora_B" in name)
