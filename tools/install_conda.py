"""Installs the conda-forge packages of some lists: install_conda.py PREFIX LIST..."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(prefix: Path, *lists: Path) -> None:
    lines = (line for path in lists for line in path.read_text().splitlines())
    specs = [line for line in lines if not line.startswith("#")]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
