"""The `pumice` command of an installed wheel. The program lies in the package, by its libraries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin/pumice", sys.argv)
