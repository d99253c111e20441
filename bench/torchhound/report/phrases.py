"""The wording of numbers, verdicts and builds that the reports and the pages share."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from torchhound.base.wording import counted
from torchhound.judge.verdicts import Verdict
from torchhound.records.build import Build
from torchhound.records.metrics import METRICS

_SCALES = {
    "s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")),
}
VERDICT_ORDER = (
    "broken",
    "regressed",
    "failing",
    "removed",
    "inconclusive",
    "improved",
    "fixed",
    "added",
    "unchanged",
    "screened",
    "not run",
)


@dataclass(frozen=True)
class BuildSummary:
    """What a report says of a build, which may be one that another tool measured."""

    name: str
    version: str | None = None
    commit: str | None = None
    detail: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    """The variables and the requirements that its arm alone was given."""


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    size, name = unit_size(value, unit)
    scaled = value / size
    return f"{scaled:{',.0f' if 100 <= abs(scaled) < 1e15 else '.3g'}} {name}".rstrip()


def unit_size(value: float, unit: str) -> tuple[float, str]:
    """The multiple of the unit that a value of this size is written in, such as 1,024 and `KiB`."""
    scales = _SCALES.get(unit, ((1, unit),))
    return next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])


def factor(ratio: float) -> str:
    return f"{ratio:.3f}" if abs(math.log(ratio)) < 0.1 else f"{ratio:.2f}"


def change(ratio: float | None, low: float | None, high: float | None, metric: str) -> str:
    """A ratio with its direction and interval, inverted if it is under 1: `1.25× faster (1.20–1.31)`."""
    if not ratio:
        return ""
    up, down = METRICS[metric].words if metric in METRICS else ("bigger", "smaller")
    bounds = [bound if ratio >= 1 else 1 / bound for bound in (low, high) if bound]
    interval = f" ({factor(min(bounds))}–{factor(max(bounds))})" if len(bounds) == 2 else ""
    return f"{factor(max(ratio, 1 / ratio))}× {up if ratio >= 1 else down}{interval}"


def note(verdict: Verdict) -> str:
    """A verdict's detail and, if it is inconclusive, the smallest change that would have been detected."""
    blind = verdict.verdict == "inconclusive" and verdict.detectable is not None
    seen = f"it could detect a change of {verdict.detectable:.1%}" if blind else ""
    return "; ".join(filter(None, (verdict.detail, seen)))


def screen_note(detectable: Sequence[float]) -> str:
    """What the screen could have seen, from each screened case's `detectable`. Empty if there is none."""
    if not detectable:
        return ""
    return (
        f"{counted(len(detectable), 'case')} looked unchanged in a few calls, and got no pairs. The screen"
        f" would have seen a change of {median(detectable):.0%} in the median case,"
        f" and of {max(detectable):.0%} in every case"
    )


def headline(verdicts: Sequence[Verdict], more_unchanged: int = 0, more_screened: int = 0) -> str:
    counts = Counter[str]("not run" if verdict.is_not_run else verdict.verdict for verdict in verdicts)
    counts.update({"unchanged": more_unchanged, "screened": more_screened})
    tally = ", ".join(f"{counts[word]} {word}" for word in VERDICT_ORDER if counts[word])
    signals = sum(verdict.is_signal for verdict in verdicts)
    return f"{counted(signals, 'signal').capitalize()}: {tally}".removesuffix(": ")


def arm_label(build: BuildSummary) -> str:
    own = [*(f"{name}={value}" for name, value in build.variables.items()), *build.requirements]
    return build_label(build) + (f" with {', '.join(own)}" if own else "")


def build_label(build: Build | BuildSummary) -> str:
    facts = (
        fact
        for fact in (build.version, build.commit and build.commit[:12])
        if fact and fact not in build.name
    )
    extra = ", ".join(filter(None, (build.detail, *facts)))
    return f"{build.name} ({extra})" if extra else build.name


def short_build(name: str) -> str:
    """A build's name for a heading or a list: a wheel with only its last folder, and a hash in 12 digits."""
    if name.endswith(".whl"):
        return "/".join(name.split("/")[-2:])
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28}\b", r"\1", name)
