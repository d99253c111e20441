"""The measurements of one build in one run, whichever tool took them."""

import datetime as dt
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast
from unicodedata import normalize

from torchhound.base.files import UnreadableError, quote
from torchhound.base.secrets import scrub
from torchhound.records.options import without_secrets
from torchhound.records.quantities import Quantity, without_unit

OUTPUT = Quantity("output")
SECONDS = Quantity("latency", "s", zero_fails=True)
_PASSES = ("pass", "pass_due_to_skip")


@dataclass(frozen=True)
class Measurement:
    name: str
    """What its file calls it."""
    case: str
    quantity: Quantity
    value: float | None = None
    """In the quantity's unit. None for a failure, and for a check that passed."""
    failure: str = ""
    deviation: float | None = None
    """The standard deviation of its rounds."""
    robust_spread: float | None = None
    """A better estimate of the noise than `deviation`, if the file has quartiles."""
    short_case: str = ""
    """The case's name without its module or options, if it has any. Settings may use this name."""
    variant: str = ""
    """The file's own name for it, if the case has two values of one metric, such as a mean and a median."""
    suite: str | None = None
    """`suite`, `device` and `time` are set only in formats where each record has its own."""
    device: str | None = None
    time: dt.datetime | None = None
    details: str = ""
    """The fields that distinguish it from others of its series in the run, such as a library's version."""

    @property
    def plain_case(self) -> str:
        """The case without the unit, where one name such as `bandwidth(MB/s)` serves as both."""
        return without_unit(self.case) if self.case == self.name and self.quantity.unit else self.case

    @property
    def metric(self) -> str:
        return self.quantity.metric


@dataclass(frozen=True)
class ToolRun:
    tool: str
    """Such as `torchbench` or `v3`. It is part of the key under which an imported run is stored."""
    name: str
    """The name of the suite."""
    measurements: tuple[Measurement, ...]
    version: str | None = None
    commit: str | None = None
    device: str = ""
    time: dt.datetime | None = None
    subject: str = ""
    """What all its cases ran, such as a model, if their names omit it. Options follow in brackets."""
    machine: Mapping[str, str] = field(default_factory=dict)
    setup: Mapping[str, str] = field(default_factory=dict)
    """Dependencies and options."""
    commit_time: dt.datetime | None = None
    """Set if the file gives the commit's time as well as the measurement's."""
    is_treatment: bool = False
    """The same file also holds this run's control."""


def subject_with(subject: str, options: str) -> str:
    return f"{subject} [{options}]".strip() if options else subject


def measurement(name: str, case: str, quantity: Quantity, written: Any, **more: Any) -> Measurement:
    """`written` is the value in the file: a number, a list with one for each round, or a failure."""
    rounds = [_outcome(name, quantity, each) for each in (written if type(written) is list else [written])]
    values = [each for each in rounds if isinstance(each, float)]
    failure = next((each for each in rounds if isinstance(each, str) and each), "" if rounds else "no value")
    if quantity.metric == "accuracy" and not values:
        quantity = OUTPUT
    found = Measurement(text(name), text(case), replace(quantity, metric=text(quantity.metric)), **more)
    if failure or not values:
        return replace(found, failure=failure)
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return replace(found, value=statistics.median(values), deviation=deviation)


def masked(each: Measurement) -> Measurement:
    """Masks any secret in the names, which can include a test's parameters."""
    if each.suite is not None or scrub(each.name) == each.name:  # a v3 record's fields are checked one by one
        return each
    names = {field: scrub(getattr(each, field)) for field in ("name", "case", "short_case", "variant")}
    quantity = replace(each.quantity, metric=scrub(each.metric))
    return replace(each, quantity=quantity, **cast(dict[str, Any], names))


def number(written: Any, scale: float = 1) -> float | None:
    """None if it is not a usable number. Rounding to 15 digits removes the float error of scaling."""
    try:
        value = float(written) if scale == 1 else float(f"{float(written) * scale:.15g}")
    except (TypeError, ValueError, OverflowError):
        return None
    return value if abs(value) < 1e300 else None


def text(written: Any) -> str:
    """Normalized to NFC and without lone surrogates, which JSON can hold but Parquet cannot."""
    return "" if written is None else normalize("NFC", str(written).encode(errors="replace").decode())


def facts(written: Mapping[str, Any]) -> dict[str, str]:
    """The fields as text, without those that are empty or hold a secret."""
    return without_secrets(as_text(written))


def as_text(written: Mapping[str, Any]) -> dict[str, str]:
    return {text(name): text(value).strip() for name, value in written.items() if value not in (None, "")}


def parse_time(written: Any) -> dt.datetime | None:
    """Parses ISO 8601, or seconds or milliseconds since 1970. A time with no zone is read as UTC."""
    if not written:
        return None
    try:
        if (seconds := number(written)) is not None:
            return dt.datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, dt.UTC)
        time = dt.datetime.fromisoformat(str(written))
        return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise UnreadableError(f"{quote(str(written))} is not a time such as 2026-12-24T09:00:00.") from error


def marks_failure(quantity: Quantity, value: float) -> bool:
    """Some tools write -1 or 0 for a run that failed."""
    if quantity.zero_fails and (value == 0 or (value < 0 and quantity.unit != "B")):
        return True
    is_positive = quantity.unit in ("s", "B") or quantity.metric in ("speedup", "maxdelta")
    return is_positive and math.isclose(value, -quantity.scale)


def _outcome(name: str, quantity: Quantity, written: Any) -> float | str:
    """The value, or else the failure, which is empty for a check that passed."""
    if isinstance(written, dict | list):
        raise UnreadableError(f"{quote(name)} holds a table, where a number or a failure's text belongs.")
    if written is True or written in _PASSES:
        return ""
    value = None if written is False else number(written, quantity.scale)
    if value is None or marks_failure(quantity, value):
        is_blank = written is None or (isinstance(written, float) and math.isnan(written))
        return "no value" if is_blank else scrub(text(written)).strip()[:1000] or "no value"
    return value
