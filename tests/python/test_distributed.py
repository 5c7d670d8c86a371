"""torchrun and DistributedDataParallel, between two processes on the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "script", ["data_parallel.py", pytest.param("trainer_parallel.py", marks=pytest.mark.slow)]
)
def test_two_processes_match_one(script):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, script],
        cwd=Path(__file__).parent,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode()
