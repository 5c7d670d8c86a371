"""Writes .pte files, each with a recording of PyTorch's results.

It runs in ExecuTorch's environment. Each file has a folder, and one that is there is kept.
"""

import argparse
import logging
import warnings
from pathlib import Path

import dim_cases
import model_cases
import op_cases
import quantized_cases
import small_cases
import torch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fixtures", action="store_true", help="only the small files")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    groups = (
        [small_cases] if options.fixtures else [op_cases, quantized_cases, model_cases, dim_cases]
    )
    for name, make in (case for group in groups for case in group.cases()):
        pte = options.folder / name / "model.pte"
        if pte.exists():
            continue
        print(f"writing {name}", flush=True)
        pte.parent.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        make().write(pte)


if __name__ == "__main__":
    main()
