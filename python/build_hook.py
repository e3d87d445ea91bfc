"""Has Bazel build the package when pip builds a wheel."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        environment = os.environ | {"TENON_PYTHON": sys.executable}
        # pip often builds in a folder that it then deletes, so no server is left running there.
        for command in (["build", "--config=wheel", "//python"], ["shutdown"]):
            subprocess.run(["tools/bazel", *command], cwd=self.root, check=True, env=environment)
        package = Path(self.root, "bazel-bin/python/site/tenon").resolve()
        system = "manylinux_2_28" if platform.machine() == "x86_64" else "linux"
        build_data.update(
            pure_python=False,
            tag=f"cp311-abi3-{system}_{platform.machine()}",
            force_include={str(package): "tenon"},
        )
