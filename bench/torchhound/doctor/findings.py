"""What a check reports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from torchhound.base.programs import last_lines

Level = Literal["ok", "skipped", "warning", "problem"]


@dataclass(frozen=True)
class Diagnostic:
    level: Level
    topic: str
    fact: str
    next_step: str = ""


def attempt(topic: str, check: Callable[[], Iterable[Diagnostic]], next_step: str) -> Iterator[Diagnostic]:
    """A check that fails is itself a finding, and the others go on."""
    try:
        yield from check()
    except Exception as error:
        yield Diagnostic("problem", topic, last_lines(str(error)) or type(error).__name__, next_step)
