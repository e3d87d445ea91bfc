"""Makes a conda environment on a machine that has no conda: LIST PREFIX."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(specifications: list[str], prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], specifications, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).read_text().split(), sys.argv[2]))
