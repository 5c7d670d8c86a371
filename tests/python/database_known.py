"""Reads known_failures.txt, and compares a run with it."""

from dataclasses import dataclass
from pathlib import Path

from database_cases import CHECKS, DTYPES, ENTRIES
from database_checks import Case

PATH = Path(__file__).with_name("known_failures.txt")
# Entries that not every supported release of PyTorch has.
OF_OTHER_RELEASES = {
    *("cholesky", "linalg.matrix_sqrth", "linalg.polar", "nn.functional.interpolate.inter-area"),
    *("qr", "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu"),
}


@dataclass(frozen=True)
class Known:
    line: str
    verdict: str
    reason: str

    @property
    def entry(self):
        return self.line.split()[0]

    def cases(self):
        words = self.line.split()[1:]
        if self.entry not in {*ENTRIES, *OF_OTHER_RELEASES} or not set(words) <= {*DTYPES, *CHECKS}:
            raise ValueError(f"{PATH.name}: {self.line!r} is not an entry, dtypes and checks")
        dtypes, checks = ([x for x in every if x in words] or every for every in (DTYPES, CHECKS))
        return [Case(self.entry, dtype, check) for dtype in dtypes for check in checks]


def read_known():
    known = []
    for paragraph in PATH.read_text().split("\n\n"):
        heading, *lines = paragraph.strip().split("\n  ")
        if not heading.startswith("#"):
            verdict, reason = heading.replace("\n", " ").split(": ", 1)
            known += [Known(line, verdict, reason) for line in lines]
    return known


def _is_failure(case, outcome):
    # Only part of PyTorch has complex kernels, so these cases need only be right.
    if outcome.verdict == "cpu" and case.dtype == "complex64":
        return False
    return outcome.verdict not in ("passes", "skipped")


def new_failures(outcomes, known):
    expected = {(case, item.verdict) for item in known for case in item.cases()}
    return {
        case: outcome
        for case, outcome in outcomes.items()
        if _is_failure(case, outcome) and (case, outcome.verdict) not in expected
    }


def surprises(outcomes, known):
    """Messages for failures that are not known, and for known ones that are gone."""
    messages = [
        f"{' '.join(case)}: {outcome.verdict}, {outcome.detail}"
        for case, outcome in new_failures(outcomes, known).items()
    ]
    # Rounding differs between GPUs, so an inexact case may pass on some.
    for item in (item for item in known if item.verdict != "inexact"):
        found = [outcomes.get(case) for case in item.cases()]
        is_whole = all(outcome and outcome.covers() for outcome in found)
        if is_whole and {outcome.verdict for outcome in found} - {"skipped"} == {"passes"}:
            messages.append(f"{item.line}: passes, so take it out of {PATH.name}")
    return messages
