"""The `tenon` command, which lies inside the package."""

import os
import sys
from pathlib import Path

os.execv(Path(__file__).resolve().parent / "bin/tenon", ["tenon", *sys.argv[1:]])
