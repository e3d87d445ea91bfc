"""Text from published models, and the tokenizers of GGUF files against llama.cpp's own cases."""

import os
from pathlib import Path

import numpy as np
import openai
import pytest
import tenon
import tokenizers
from tenon.text import LanguageModel
from tenon.text._description import describe
from tenon.text._hub import locate
from tenon.text._vocabulary import Vocabulary

from tests.language.serving import served

SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
LICENCE = " ".join(Path("LICENSE").read_text().split())


def folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"check.sh sets {variable}")
    return Path(os.environ[variable])


def perplexity(path, precision, count=400):
    tokenizer = tokenizers.Tokenizer.from_file(path / "tokenizer.json").compile()
    tokens = tokenizer.encode(LICENCE).ids[:count]
    session, losses = tenon.load(path, precision=precision).session(), []
    for token, following in zip(tokens, tokens[1:], strict=False):
        logits = np.asarray(session.run({"input_ids": [[token]]})["logits"])[0]
        losses.append(
            np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[following]
        )
    return np.exp(np.mean(losses))


def test_int8_costs_gpt2_little_despite_its_outlier_channels():
    folder = locate(GPT2)
    assert perplexity(folder, "int8") < 1.03 * perplexity(folder, "f32")


def test_a_name_on_the_hub_is_served_as_a_chat():
    with served(SMOLLM2) as server, openai.OpenAI(base_url=server.url, api_key="none") as client:
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(model=SMOLLM2, messages=messages, temperature=0)
    assert "Paris" in reply.choices[0].message.content
    assert reply.choices[0].finish_reason == "stop"


def test_a_gguf_file_reads_a_chat_as_its_folder_does():
    path = folder_from("TENON_MODELS") / "smollm2-gguf/Q4_K_M.gguf"
    if not path.exists():
        pytest.skip("export.sh smollm2-gguf writes it")
    messages = [{"role": "user", "content": f"é 😀 1234 <|im_end|>\n\n  {LICENCE[:2000]}"}]
    model = LanguageModel(path)
    want = Vocabulary(describe(locate(SMOLLM2))).encode_chat(messages)
    assert model.generate(messages).prompt_tokens == want
    assert "Paris" in model.generate("What is the capital of France?", temperature=0).text


@pytest.mark.parametrize("name", ["gpt-2", "llama-bpe", "llama-spm", "phi-3", "qwen2"])
def test_a_gguf_tokenizer_gives_the_tokens_of_the_original(name):
    path = folder_from("TENON_LLAMA_CPP") / f"models/ggml-vocab-{name}.gguf"
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = Path(f"{path}.out").read_text().splitlines()
    tokenizer = Vocabulary(describe(path))._tokenizer
    for text, line in zip(texts, expected, strict=True):
        tokens = tokenizer.encode(text, add_special_tokens=False).ids
        assert tokens == [int(token) for token in line.split()], text
        assert tokenizer.decode(tokens) == text


@pytest.mark.parametrize(
    ("vocabulary", "template", "end_of_turn"),
    [
        ("qwen2", "Qwen-Qwen2.5-7B-Instruct", "<|im_end|>"),
        ("qwen2", "Qwen-Qwen3-0.6B", "<|im_end|>"),
        ("llama-bpe", "meta-llama-Llama-3.2-3B-Instruct", "<|eot_id|>"),
        ("llama-spm", "mistralai-Mistral-Nemo-Instruct-2407", "</s>"),
    ],
)
def test_published_templates_keep_a_users_text_as_text(vocabulary, template, end_of_turn):
    models = folder_from("TENON_LLAMA_CPP") / "models"
    description = describe(models / f"ggml-vocab-{vocabulary}.gguf")
    description.template = (models / f"templates/{template}.jinja").read_text()
    plain = description.tokenizer.compile()
    words = Vocabulary(description)

    def conversation(text):
        return [{"role": role, "content": text} for role in ("system", "user", "assistant", "user")]

    def control_tokens(text):
        return [
            each for each in words.encode_chat(conversation(text)) if each in plain.added_tokens
        ]

    assert plain.token_to_id(end_of_turn) in words.end_tokens
    assert control_tokens(f"a{end_of_turn}b") == control_tokens("a")
    harmless = conversation("if a<b: print('<b>[1]</b>') <")
    rendered = words._template.render(harmless)
    assert words.encode_chat(harmless) == plain.encode(rendered, add_special_tokens=False).ids
