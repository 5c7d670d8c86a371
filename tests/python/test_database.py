"""A seeded sample of PyTorch's op_db and module_db. `./dev test --full` runs them all."""

import re
import subprocess
import sys
from pathlib import Path


def test_a_sample_of_cases(tmp_path):
    # In a process of its own, since importing the databases changes PyTorch's global settings.
    script = Path(__file__).with_name("database.py")
    journal = tmp_path / "journal"
    command = [sys.executable, script, "--cases=40", "--samples=2", f"--journal={journal}"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) cases ran", run.stdout)[1]) >= 12
    assert len(journal.read_text().splitlines()) == 40
