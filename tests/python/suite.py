"""`./dev test`: every test on the device as it is, and half of the operators' under a profile."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from profiles import PROFILES

CORES = os.cpu_count() or 1
CPP_TESTS = ["build/tests/cpp/pumice_tests", "--gtest_brief=1"]


def run(title, command, variables):
    """Whether it passed. Its output is held back, since others run beside it."""
    start = time.monotonic()
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    verdict = "passed" if done.returncode == 0 else "FAILED"
    output = done.stdout.decode(errors="replace")
    print(f"== {title}: {verdict} in {time.monotonic() - start:.0f} s\n{output}", flush=True)
    return done.returncode == 0


def main():
    # Neighbouring tests share shaders, and work stealing keeps them in one process.
    workers = [f"--numprocesses={min(CORES, 8)}", "--dist=worksteal"]
    jobs = [("Python", ["pytest", *workers], {}), ("C++", CPP_TESTS, {})]
    for name in PROFILES:
        jobs.append((f"Python as {name}", ["pytest", f"--profile={name}", "--share=0"], {}))
    jobs.append(("C++ as baseline", CPP_TESTS, PROFILES["baseline"].environment()))
    # The first job outlasts the others, and keeps every core busy once they are done.
    with ThreadPoolExecutor(CORES + 1) as pool:
        results = [pool.submit(run, *job) for job in jobs]
    sys.exit(not all(result.result() for result in results))


if __name__ == "__main__":
    main()
