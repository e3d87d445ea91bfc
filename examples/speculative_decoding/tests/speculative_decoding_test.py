import re
import subprocess

from tests.models.tiny_decoder import tiny_decoder


def test_guessing_with_rollback_gives_the_tokens_of_plain_decoding(tmp_path):
    (tmp_path / "target.onnx").write_bytes(tiny_decoder())
    (tmp_path / "draft.onnx").write_bytes(tiny_decoder(noise=0.05))
    command = [
        "examples/speculative_decoding/speculative_decoding",
        tmp_path / "target.onnx",
        tmp_path / "draft.onnx",
    ]
    result = subprocess.run(
        [*command, "60", "1", "2", "3"], check=True, capture_output=True, text=True
    )
    tally, speculative, plain = result.stdout.splitlines()
    accepted, guessed = map(int, re.findall(r"\d+", tally))
    assert 0 < accepted < guessed
    assert speculative.split()[1:] == plain.split()[1:]
    assert len(set(plain.split())) > 10
