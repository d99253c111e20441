"""A run: what one build gave once, whichever tool measured it."""

import datetime as dt
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from unicodedata import normalize

from torchhound.formats.files import UnreadableError, quote
from torchhound.formats.quantities import Quantity

Tool = Literal["torchbench", "pytest-benchmark", "v3", "oneflow", "torchhound"]

OUTPUT = Quantity("output")
_PASSES = ("pass", "pass_due_to_skip")


@dataclass(frozen=True)
class Measurement:
    name: str
    """What its file calls it. No other in the run has this name, or this case and metric."""
    case: str
    quantity: Quantity
    value: float | None = None
    """In the quantity's unit. None for a failure, and for a check that passed."""
    failure: str = ""
    deviation: float | None = None
    """The standard deviation of its rounds."""
    spread: float | None = None
    """How far noise usually moves the value. It is the deviation, unless the file tells more."""

    @property
    def metric(self) -> str:
        return self.quantity.metric


@dataclass(frozen=True)
class Run:
    tool: Tool
    name: str
    """Of the suite."""
    measurements: tuple[Measurement, ...]
    version: str | None = None
    commit: str | None = None
    device: str = ""
    time: dt.datetime | None = None
    subject: str = ""
    """What all its cases ran, where their names leave that out."""
    machine: Mapping[str, str] = field(default_factory=dict)
    setup: Mapping[str, str] = field(default_factory=dict)
    """Dependencies and options."""


def match(control: Run, treatment: Run) -> list[tuple[Measurement | None, Measurement | None]]:
    """Each measurement with its counterpart, which has its name, or else its case and metric."""
    left = {each.name: each for each in control.measurements}
    same = [(left.pop(each.name, None), each) for each in treatment.measurements]
    rest = {(each.case, each.metric): each for each in left.values()}
    found = [(before or rest.pop((after.case, after.metric), None), after) for before, after in same]
    return [*found, *((before, None) for before in rest.values())]


def measurement(name: str, case: str, quantity: Quantity, written: Any) -> Measurement:
    """From what a file holds in a number's place: the number, those of its rounds, or a failure."""
    rounds = [_outcome(name, quantity, each) for each in (written if type(written) is list else [written])]
    values = [each for each in rounds if isinstance(each, float)]
    failure = next((each for each in rounds if isinstance(each, str) and each), "" if rounds else "no value")
    if quantity.metric == "accuracy" and not values:
        quantity = OUTPUT
    found = Measurement(text(name), text(case), replace(quantity, metric=text(quantity.metric)))
    if failure or not values:
        return replace(found, failure=failure)
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return replace(found, value=statistics.median(values), deviation=deviation, spread=deviation)


def number(written: Any, scale: float = 1) -> float | None:
    """Fifteen digits undo the rounding of a change of unit."""
    try:
        value = float(written) if scale == 1 else float(f"{float(written) * scale:.15g}")
    except (TypeError, ValueError, OverflowError):
        return None
    return value if abs(value) < 1e300 else None


def text(written: Any) -> str:
    """In one spelling of accents. JSON and file names can hold half a character, which Parquet cannot."""
    return "" if written is None else normalize("NFC", str(written).encode(errors="replace").decode())


def facts(written: Mapping[str, Any]) -> dict[str, str]:
    return {text(name): text(value).strip() for name, value in written.items() if value not in (None, "")}


def moment(written: Any) -> dt.datetime | None:
    """From ISO 8601, or from seconds or milliseconds since 1970. A time with no zone is taken for UTC."""
    if not written:
        return None
    try:
        if (seconds := number(written)) is not None:
            return dt.datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, dt.UTC)
        time = dt.datetime.fromisoformat(str(written))
        return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise UnreadableError(f"{quote(str(written))} is not a time such as 2026-12-24T09:00:00.") from error


def _outcome(name: str, quantity: Quantity, written: Any) -> float | str:
    """The value, or else the failure, which is empty for a check that passed."""
    if isinstance(written, dict | list):
        raise UnreadableError(f"{quote(name)} holds a table, where a number or a failure's text belongs.")
    if written is True or written in _PASSES:
        return ""
    value = None if written is False else number(written, quantity.scale)
    # Some producers write -1 or 0 for a failure.
    is_positive = quantity.unit or quantity.metric in ("speedup", "maxdelta")
    if (
        value is None
        or (is_positive and number(written) == -1)
        or (quantity.metric == "latency" and value <= 0)
    ):
        is_blank = written is None or (isinstance(written, float) and math.isnan(written))
        return "no value" if is_blank else text(written).strip()[:1000] or "no value"
    return value
