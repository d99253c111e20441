"""Stores the names of a search's positions, so that the pages can show them without the repository."""

from torchhound.base.models import Model
from torchhound.bisection.candidates import Candidates
from torchhound.bisection.journal import Journal
from torchhound.bisection.state import Signal, key
from torchhound.store.objects import if_intact
from torchhound.store.records import create_record, read_record


class Range(Model):
    noun: str
    names: tuple[str, ...]
    signal: Signal


def record_range(journal: Journal, search: str, candidates: Candidates, signal: Signal) -> None:
    searched = Range(noun=candidates.noun, names=tuple(candidates.names), signal=signal)
    create_record(journal.store, key(journal.id, f"ranges/{search}.json"), searched)


def read_range(journal: Journal, search: str) -> Range | None:
    """None if the batches belong to no search, or if the range is lost. A loss is reported."""
    store, where = journal.store, key(journal.id, f"ranges/{search}.json")
    if store.exists(where) or store.exists(key(journal.id, f"conclusions/{search}.json")):
        return if_intact(lambda: read_record(store, where, Range))
    return None
