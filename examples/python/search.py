"""Finds the paragraphs in a folder's .txt and .md files that are nearest in meaning to a query."""

import argparse
import re
import textwrap
from pathlib import Path

import numpy as np
import tenon
from embedding import MODEL, embed, tokenise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("query")
arguments = parser.parse_args()

paragraphs = [
    (path, text)
    for path in sorted(arguments.folder.rglob("*"))
    if path.suffix in (".txt", ".md") and path.is_file()
    for text in re.split(r"\n\s*\n", path.read_text("utf-8-sig", errors="replace"))
    if text.strip()
]
if not paragraphs:
    parser.error(f"there is no text in {arguments.folder}")

model, embed_all = tenon.load(MODEL), tenon.jit(embed)
texts = [arguments.query, *(text for _, text in paragraphs)]
vectors = np.concatenate(
    [embed_all(model, tokenise(texts[i : i + 16])) for i in range(0, len(texts), 16)]
)
scores = vectors[1:] @ vectors[0]
for best in np.argsort(-scores)[:3]:
    print(
        f"{scores[best]:.2f}  {paragraphs[best][0]}: {textwrap.shorten(paragraphs[best][1], 120)}"
    )
