"""Runs PyTorch's op_db and module_db against the CPU. Fails on what known_failures.txt omits."""

import argparse
import fnmatch
import functools
import itertools
import multiprocessing
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import pumice
from database_cases import CHECKS, DTYPES, ENTRIES
from database_checks import Case, judge
from database_journal import append_to_journal, read_journal
from database_known import new_failures, read_known, surprises
from database_report import write_report


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=["*"], help="names, such as 'fft.*'")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--cases", type=int, help="run only this many cases, drawn at random")
    parser.add_argument("--samples", type=int, help="run at most this many samples of a case")
    parser.add_argument("--seed", type=int, default=0, help="for both draws")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--journal", type=Path, help="keep outcomes here, and go on from them")
    parser.add_argument("--report", action="store_true", help="write docs/operators.md")
    return parser.parse_args()


def start_device():
    torch.set_num_threads(1)
    pumice.enable()


def run(cases, earlier, options):
    """Yields the outcome of each case."""
    run_case = functools.partial(judge, most_samples=options.samples, seed=options.seed)
    if options.jobs == 1:
        yield from map(run_case, cases, earlier)
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, start_device) as pool:
        yield from pool.map(run_case, cases, earlier, chunksize=len(DTYPES) * len(CHECKS))


def sweep(cases, known, options):
    """Runs what the journal lacks, and again what failed in it."""
    journal = read_journal(options.journal) if options.journal else {}
    failed = new_failures(journal, known)
    outcomes = {case: journal[case] for case in cases if case in journal and case not in failed}
    left = [x for x in cases if x not in outcomes or not outcomes[x].covers(options.samples)]
    earlier = [outcomes.get(case) for case in left]
    for case, outcome in zip(left, run(left, earlier, options), strict=True):
        outcomes[case] = outcome
        if options.journal:
            append_to_journal(options.journal, case, outcome)
    return outcomes


def main():
    options = parse_options()
    names = [x for x in ENTRIES if any(fnmatch.fnmatchcase(x, word) for word in options.entries)]
    if not names:
        sys.exit(f"no entry matches {' or '.join(options.entries)}")
    cases = [Case(*x) for x in itertools.product(names, options.dtypes, options.checks)]
    if options.cases:
        cases = random.Random(options.seed).sample(cases, min(options.cases, len(cases)))

    start_device()
    known = read_known()
    outcomes = sweep(cases, known, options)
    if options.report:
        write_report(outcomes, known)
    messages = surprises(outcomes, known)
    ran = sum(outcome.verdict != "skipped" for outcome in outcomes.values())
    print(*messages, f"{ran} cases ran, with {len(messages)} surprises", sep="\n")
    sys.exit(bool(messages))


if __name__ == "__main__":
    main()
