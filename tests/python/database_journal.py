"""Keeps outcomes in a file as they come, so that a sweep of hours can stop and go on."""

import json

from database_checks import Case, Outcome


def read_journal(path):
    """A later line replaces an earlier one, so journals of several machines can be joined."""
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {Case(*case): Outcome(*outcome) for case, outcome in rows}


def append_to_journal(path, case, outcome):
    with path.open("a") as file:
        file.write(json.dumps([case, outcome]) + "\n")
