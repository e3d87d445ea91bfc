"""Runs the installed command."""

import os
import subprocess
from pathlib import Path
from typing import Any

PREFIX = Path("prefix/bin/tenon").resolve().parents[1]
DIGITS = Path("examples/digits").absolute()


def tenon(
    *arguments: Any, status: int = 0, prefix: Path = PREFIX, env: Any = None, **options: Any
) -> str:
    """Requires that exit status, and returns all that was printed."""
    result = subprocess.run(
        [prefix / "bin/tenon", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | (env or {}),
        **options,
    )
    printed: str = result.stdout.decode(errors="replace")
    assert result.returncode == status, printed
    return printed
