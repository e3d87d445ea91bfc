"""Has Bazel build the package when pip builds a wheel."""

import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # pip often builds in a folder that it then deletes, so no server is left running there.
        for command in (["build", "--config=release", "//python"], ["shutdown"]):
            subprocess.run(["tools/bazel", *command], cwd=self.root, check=True)
        package = Path(self.root, "bazel-bin/python/site/tenon").resolve()
        build_data.update(
            pure_python=False, tag="cp311-abi3-linux_x86_64", force_include={str(package): "tenon"}
        )
