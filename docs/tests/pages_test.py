"""Runs the Python, .tn and console examples of each page, and follows its links."""

import contextlib
import io
import re
import subprocess
from pathlib import Path

import pytest
import tenon

from tests.language.tiny import write_text_gguf
from tests.models.tiny_decoder import tiny_decoder

COMMAND = Path(tenon.__file__).absolute().parent / "bin/tenon"
PAGES = [path.absolute() for path in (Path("README.md"), *sorted(Path("docs").glob("*.md")))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(Path("examples").absolute())
    (tmp_path / "decoder.onnx").write_bytes(tiny_decoder())
    write_text_gguf(tmp_path / "model.gguf")
    monkeypatch.chdir(tmp_path)
    blocks, names = (
        re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M),
        {"__name__": "__main__"},
    )
    for (language, code), (next_language, shown) in zip(
        blocks, [*blocks[1:], ("", "")], strict=False
    ):
        if language == "tn":
            assert tenon.load_from_memory(code).outputs
            Path("program.tn").write_text(code)
        elif language == "console":
            command, _, expected = code.removeprefix("$ tenon ").partition("\n")
            output = subprocess.check_output([COMMAND, *command.split()], text=True)
            assert output.rstrip() == expected.rstrip()
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)
            assert printed.getvalue() == (shown if next_language == "text" else "")
    for link in re.findall(r"\]\(((?:docs/)?\w+\.(?:md|svg))", page.read_text()):
        assert (page.parent / link).exists()
