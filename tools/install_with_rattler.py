"""Makes a conda environment on a machine that has no conda: LIST PREFIX [--no-deps]."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(specifications: list[str], prefix: str, is_alone: bool) -> None:
    records = await rattler.solve(
        ["conda-forge"], specifications, virtual_packages=rattler.VirtualPackage.detect()
    )
    if is_alone:
        names = {each.partition("=")[0] for each in specifications}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(
        install(Path(sys.argv[1]).read_text().split(), sys.argv[2], "--no-deps" in sys.argv)
    )
