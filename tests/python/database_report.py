"""Writes docs/operators.md from a run of PyTorch's databases."""

import textwrap
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from database_cases import CHECKS, DTYPES, ENTRIES, Module, Operator

PATH = Path(__file__).parents[2] / "docs/operators.md"

INTRODUCTION = """\
PyTorch tests its operators with a database of sample calls, `op_db`, and its modules with
`module_db`. `./dev test --full` makes those calls on the device and on the CPU, compares the
results, and writes this page. Jiterator entries, which need CUDA, are left out. A whole sweep takes
hours: with `--journal FILE` it can stop and go on, and `--samples N` thins it.

| Check | What it compares |
| --- | --- |
| forward | the results, and the arguments afterwards |
| strided | the same, with gaps between the elements of every argument |
| out | the `out=` and in-place forms |
| backward | the gradients |
| errors | the type of exception for each bad call |

Floats must agree within 1e-5 in float32, 2e-3 in float16 and 1.6e-2 in bfloat16, or else be at most
four times as far from a float64 run as the CPU is. Random results are compared by shape and dtype.
"""

LEGEND = (
    "Each cell counts the entries that pass with `PUMICE_STRICT=1`, plus those that are right"
    " through the CPU fallback, of those that ran."
)

# Words in the reasons of known failures.
LEFT_OUT = ("factorisations", "sparse")

HEADINGS = {
    "cpu": "On the CPU",
    "inexact": "Past the tolerance, by at most ten times",
    "raises": "Other errors than the CPU's",
    "wrong": "Other results than the CPU's",
}


def _wrapped(text, **options):
    return textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False, **options)


def _cell(verdicts):
    ran = [verdict for verdict in verdicts if verdict != "skipped"]
    return f"{ran.count('passes')} + {ran.count('cpu')} of {len(ran)}" if ran else ""


def _table(outcomes, of_modules):
    lines = [f"| | {' | '.join(CHECKS)} |", "|" + " --- |" * (1 + len(CHECKS))]
    names = [name for name, entry in ENTRIES.items() if isinstance(entry, Module) == of_modules]
    for dtype in DTYPES:
        found = [[outcomes.get((name, dtype, check)) for name in names] for check in CHECKS]
        cells = [_cell(outcome.verdict for outcome in each if outcome) for each in found]
        if any(cells):
            lines.append(f"| {dtype} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _named(item):
    narrowing = ", ".join(item.line.split()[1:])
    return f"`{item.entry}` ({narrowing})" if narrowing else f"`{item.entry}`"


def _exceptions(known):
    for verdict, heading in HEADINGS.items():
        yield f"## {heading}"
        groups = groupby((item for item in known if item.verdict == verdict), lambda x: x.reason)
        texts = (f"- {reason} {', '.join(map(_named, items))}." for reason, items in groups)
        yield "\n".join(_wrapped(text, subsequent_indent="  ") for text in texts) or "None."


def _headline(outcomes, known):
    left_out = {item.entry for item in known if any(word in item.reason for word in LEFT_OUT)}
    verdicts = defaultdict(set)
    for case, outcome in outcomes.items():
        counts = isinstance(ENTRIES[case.entry], Operator) and case.entry not in left_out
        if counts and case.dtype == "float32" and outcome.verdict != "skipped":
            verdicts[case.entry].add(outcome.verdict)
    passing = sum(found == {"passes"} for found in verdicts.values())
    return (
        f"Leaving out factorisations and sparse tensors, {passing} of the {len(verdicts)} operators"
        f" that take float32 ({passing / max(len(verdicts), 1):.1%}) pass every check of it with"
        " `PUMICE_STRICT=1`."
    )


def _sources(outcomes):
    by_setup = defaultdict(list)
    for outcome in outcomes.values():
        if outcome.samples:
            by_setup[outcome.setup].append(outcome)
    lines = ["| Run with | Cases | Their samples | Tried | Fewest of a case |", "|" + " --- |" * 5]
    for setup, found in sorted(by_setup.items()):
        fewest = min((x.tried for x in found if not x.covers()), default="all")
        samples, tried = sum(x.samples for x in found), sum(x.tried for x in found)
        lines.append(f"| {setup} | {len(found):,} | {samples:,} | {tried:,} | {fewest} |")
    return "\n".join(lines)


def write_report(outcomes, known):
    parts = ["# Operators", INTRODUCTION.strip(), "## Results"]
    parts += [_wrapped(_headline(outcomes, known)), _wrapped(LEGEND)]
    parts += ["Operators:", _table(outcomes, False), "Modules:", _table(outcomes, True)]
    parts += ["A case is an entry in one dtype and one check.", _sources(outcomes)]
    PATH.write_text("\n\n".join([*parts, *_exceptions(known)]) + "\n")
