"""Text from language models. It needs the extra `serve`: pip install "tenon-runtime[serve]".

model = tenon.text.LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
for piece in model.generate("Why is the sky blue?", temperature=0):
    print(piece, end="")
"""

try:
    from tenon.text._model import Chat, LanguageModel, Reply
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'text generation needs {error.name}\n  pip install "tenon-runtime[serve]"', name=error.name
    ) from None

__all__ = ["Chat", "LanguageModel", "Reply"]
