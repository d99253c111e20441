"""The gate of `ab --strict`: a build passes only if every row shows that it is no worse."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.judge.verdicts import Verdict
from torchhound.records.metrics import matches

_NO_EVIDENCE = ("inconclusive", "removed", "failing")


@dataclass(frozen=True)
class Waiver:
    """Lets rows pass without evidence. `case` and `metric` match by name or by pattern."""

    case: str
    reason: str
    metric: str = "*"

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError(f"the waiver for {self.case!r} needs a reason")

    def covers(self, row: Verdict) -> bool:
        named = matches(row.case, self.case) and matches(row.metric, self.metric)
        return named and row.verdict in _NO_EVIDENCE


@dataclass(frozen=True)
class Gate:
    blocking: tuple[Verdict, ...]
    waived: tuple[tuple[Verdict, Waiver], ...]
    """Each row with the first waiver that covers it."""
    unused: tuple[Waiver, ...]
    """The waivers that cover no row."""

    @property
    def passed(self) -> bool:
        return not self.blocking


def gate(verdicts: Sequence[Verdict], waivers: Sequence[Waiver]) -> Gate:
    blocking, waived = [], []
    for row in verdicts:
        if waiver := next((waiver for waiver in waivers if waiver.covers(row)), None):
            waived.append((row, waiver))
        elif row.is_signal or row.verdict in _NO_EVIDENCE:
            blocking.append(row)
    unused = tuple(waiver for waiver in waivers if not any(map(waiver.covers, verdicts)))
    return Gate(tuple(blocking), tuple(waived), unused)
