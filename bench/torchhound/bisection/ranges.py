"""What a search's positions stand for, so that a reader with no repository can name them."""

from torchhound.bisection.journal import Journal
from torchhound.bisection.lines import Line
from torchhound.bisection.state import Signal, key
from torchhound.models import Model
from torchhound.store.records import create_record, find_record


class Range(Model):
    noun: str
    names: tuple[str, ...]
    signal: Signal


def record_range(journal: Journal, search: str, line: Line, signal: Signal) -> None:
    searched = Range(noun=line.noun, names=tuple(line.names), signal=signal)
    create_record(journal.store, key(journal.id, f"ranges/{search}.json"), searched)


def read_range(journal: Journal, search: str) -> Range | None:
    return find_record(journal.store, key(journal.id, f"ranges/{search}.json"), Range)
