"""The tokenizer that a GGUF file's metadata describes."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing


class _Kind(enum.IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


class _Splitting(NamedTuple):
    """How text is cut into words. A file has only a name for it."""

    patterns: Sequence[str]
    takes_whole_words: bool = False  # A word that is in the vocabulary is not built by merges.
    begins_with_token: bool = False  # Unless the file says.
    composes: bool = False  # To Unicode's form NFC.


_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORDS = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}\p{{L}}+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = _Splitting([rf"{_WORDS}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}"], True, True)
_QWEN2 = _Splitting([rf"{_WORDS}|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}"], composes=True)

_SPLITTINGS = {
    "deepseek-r1-qwen": _QWEN2,
    "gpt-2": _Splitting([_GPT2_WORDS]),
    "llama-bpe": _LLAMA3,
    "llama-v3": _LLAMA3,
    "llama3": _LLAMA3,
    "qwen2": _QWEN2,
    "smollm": _Splitting([r"\p{N}", _GPT2_WORDS]),
    "tekken": _Splitting([rf"{_CASED_WORDS}|\p{{N}}|{_SIGNS}[\r\n/]*|{_SPACES}"], True, True),
}
_SPACE = "▁"


def _splitting(settings: Mapping[str, Any]) -> _Splitting:
    name = settings.get("pre", "default")
    if (name := "gpt-2" if name == "default" else name) not in _SPLITTINGS:
        raise ValueError(
            f'the setting tokenizer.ggml.pre = "{name}" is not supported\n'
            f"  it may be one of {' '.join(_SPLITTINGS)}"
        )
    return _SPLITTINGS[name]


def _byte_pairs(settings: Mapping[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    splitting = _splitting(settings)
    merges = [tuple(merge.split(" ", 1)) for merge in settings.get("merges", ())]
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, byte_level=True, ignore_merges=splitting.takes_whole_words)
    )
    if splitting.composes:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern)) for pattern in splitting.patterns]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentence_pieces(
    settings: Mapping[str, Any], vocabulary: dict[str, int], kinds: Sequence[float]
) -> Tokenizer:
    """SentencePiece has no list of merges: it joins the two pieces that make the best token."""
    scores = settings["scores"]
    pieces = {token for token, index in vocabulary.items() if kinds[index] == _Kind.NORMAL}
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(pieces, key=lambda each: (-scores[vocabulary[each]], vocabulary[each]))
        for cut in range(1, len(token))
        if token[:cut] in pieces and token[cut:] in pieces
    ]
    unknown = next((token for token, i in vocabulary.items() if kinds[i] == _Kind.UNKNOWN), None)
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    )
    inwards = [normalizers.Replace(" ", _SPACE)]
    outwards = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if settings.get("add_space_prefix", True):
        inwards.insert(0, normalizers.Prepend(_SPACE))
        outwards.append(decoders.Strip(" ", start=1))
    tokenizer.normalizer = normalizers.Sequence(inwards)
    tokenizer.decoder = decoders.Sequence(outwards)
    return tokenizer


def gguf_tokenizer(metadata: Mapping[str, Any]) -> Tokenizer:
    prefix = "tokenizer.ggml."
    settings = {key.removeprefix(prefix): value for key, value in metadata.items()}
    if "tokens" not in settings:
        raise ValueError("it has no tokenizer")
    tokens = settings["tokens"]
    kinds = settings.get("token_type") or [_Kind.NORMAL] * len(tokens)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    if settings["model"] == "gpt2":
        tokenizer = _byte_pairs(settings, vocabulary)
        begins_with_token = _splitting(settings).begins_with_token
    elif settings["model"] == "llama":
        tokenizer = _sentence_pieces(settings, vocabulary, kinds)
        begins_with_token = True
    else:
        raise ValueError(
            f'the setting {prefix}model = "{settings["model"]}" is not supported\n'
            '  it may be "gpt2" or "llama"'
        )
    tokenizer.add_tokens(
        [
            AddedToken(token, normalized=False, special=kind != _Kind.USER_DEFINED)
            for token, kind in zip(tokens, kinds, strict=True)
            if token and kind in (_Kind.UNKNOWN, _Kind.CONTROL, _Kind.USER_DEFINED)
        ]
    )
    if settings.get("add_bos_token", begins_with_token) and "bos_token_id" in settings:
        tokenizer.post_processor = TemplateProcessing(
            [{"ids": [settings["bos_token_id"]]}, {"seq": "A"}]
        )
    return tokenizer
