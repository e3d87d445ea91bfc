"""The `tenon` command. All but its commands for text are a program that lies inside the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] not in (["generate"], ["serve"]):
        os.execv(Path(__file__).resolve().parent / "bin/tenon", ["tenon", *sys.argv[1:]])
    try:
        from tenon.text import _commands

        sys.exit(_commands.main(sys.argv[1], sys.argv[2:]))
    except ModuleNotFoundError as error:
        sys.exit(f'error: this needs {error.name}\n  pip install "tenon-runtime[serve]"')


if __name__ == "__main__":
    main()
