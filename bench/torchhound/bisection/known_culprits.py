"""The culprits of earlier bisections, which a later one over the same commits tries first."""

from torchhound.bisection.findings import Finding
from torchhound.bisection.journal import Journal
from torchhound.bisection.state import Signal

# Each culprit is an empty object here, so that one listing finds them all.
_PREFIX = "bisections/_culprits/"


def note_culprit(journal: Journal, signal: Signal, finding: Finding) -> None:
    if len(finding.commits) == 1 and journal.may_measure:
        journal.store.create(f"{_PREFIX}{signal.kind}/{finding.commits[0]}/{journal.id}", b"")


def known_culprits(journal: Journal, signal: Signal) -> set[str]:
    """The commits that another bisection blamed for the same kind of change."""
    notes = (key.split("/")[-2:] for key in journal.store.keys(f"{_PREFIX}{signal.kind}/"))
    return {commit for commit, bisection in notes if bisection != journal.id}
