"""What a search's positions stand for, so that a reader with no repository can name them."""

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


def record_range(journal: Journal, search: str, line: Candidates, signal: Signal) -> None:
    searched = Range(noun=line.noun, names=tuple(line.names), signal=signal)
    create_record(journal.store, key(journal.id, f"ranges/{search}.json"), searched)


def read_range(journal: Journal, search: str) -> Range | None:
    """None for batches that are no search, and for a range that is lost, which is named."""
    store, where = journal.store, key(journal.id, f"ranges/{search}.json")
    if store.exists(where) or store.exists(key(journal.id, f"conclusions/{search}.json")):
        return if_intact(lambda: read_record(store, where, Range))
    return None
