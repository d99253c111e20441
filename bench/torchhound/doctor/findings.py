"""What a check reports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from torchhound.base.programs import last_words

Level = Literal["ok", "skipped", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    fact: str
    next_step: str = ""


def attempt(topic: str, check: Callable[[], Iterable[Finding]], next_step: str) -> Iterator[Finding]:
    """A check that fails is itself a finding, and the others go on."""
    try:
        yield from check()
    except Exception as error:
        yield Finding("problem", topic, last_words(str(error)) or type(error).__name__, next_step)
