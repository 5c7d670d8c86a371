"""Installs the conda-forge packages of a list into a prefix: install_conda.py LIST PREFIX."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(package_list: Path, prefix: Path) -> None:
    specs = [line for line in package_list.read_text().splitlines() if not line.startswith("#")]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2])))
