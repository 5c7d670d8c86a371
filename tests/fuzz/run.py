"""Runs the fuzzer on each format. `./dev fuzz` builds it and calls this."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import seeds

# For each format: its share of a timed run, and the inputs that the seeded pass tries.
FORMATS = {"npy": (0.02, 20_000), "pte": (0.28, 500), "pt2": (0.7, 4000)}
OPTIONS = [
    "-timeout=60",
    "-max_len=200000",
    "-verbosity=0",
    "-print_funcs=0",
    "-print_final_stats=1",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?")
    options = parser.parse_args()

    work = options.build / "work"
    shutil.rmtree(work, ignore_errors=True)
    # A mutated .pte or .ptd finds the rest of this model beside it.
    shutil.copytree(seeds.FIXTURES / "convnet-external", work)
    seeds.write(work / "seeds")
    for name, (share, runs) in FORMATS.items():
        # Timed runs build on what earlier ones have found.
        corpus = (options.build if options.seconds else work) / "corpus" / name
        corpus.mkdir(parents=True, exist_ok=True)
        limit = [f"-runs={runs}", "-seed=1", "-reload=0"]
        if options.seconds:
            seconds = 1 + int(options.seconds * share)
            limit = [f"-max_total_time={seconds}", "-entropic_scale_per_exec_time=1"]
        print(f"fuzzing .{name}", flush=True)
        fuzzer = [options.build / "tests/fuzz/pumice_fuzz", f"-artifact_prefix={options.build}/"]
        command = [*fuzzer, *OPTIONS, *limit, corpus, f"seeds/{name}"]
        if subprocess.run(command, cwd=work).returncode != 0:
            sys.exit("To see a finding again, give pumice_fuzz its file")


if __name__ == "__main__":
    main()
