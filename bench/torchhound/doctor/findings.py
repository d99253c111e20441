"""The result of one check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from torchhound.base.programs import last_lines


@dataclass(frozen=True)
class Diagnostic:
    level: Literal["ok", "skipped", "warning", "problem"]
    topic: str
    fact: str
    next_step: str = ""


def attempt(topic: str, check: Iterable[Diagnostic], next_step: str) -> Iterator[Diagnostic]:
    """Run a check, which is a generator. An error is reported as a problem, so the other checks still run."""
    try:
        yield from check
    except Exception as error:
        yield Diagnostic("problem", topic, last_lines(str(error)) or type(error).__name__, next_step)
