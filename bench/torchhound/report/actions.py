"""Who did what about an incident, and when."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from torchhound.base.wording import by_whom, minute
from torchhound.incidents.model import Incident, Mute, Request
from torchhound.records.metrics import matches
from torchhound.report.document import Code, Line, Paragraph, Table
from torchhound.report.phrases import build_label


@dataclass(frozen=True)
class Action:
    time: dt.datetime
    user: str
    what: Line
    request: Request | None = None
    """If the action asked for work that takes a while."""


def actions_on(incident: Incident, mutes: Sequence[Mute] = ()) -> list[Action]:
    """Oldest first. `mutes` are all of the store's. Records of an older release have no time, and no line."""
    return sorted((*_decisions(incident), *_muting(incident, mutes)), key=lambda action: action.time)


def actions_table(incident: Incident, mutes: Sequence[Mute]) -> Table:
    def row(action: Action) -> tuple[Line, ...]:
        outcome = request_outcome(incident, action.request) if action.request else ""
        return minute(action.time), Code(action.user), action.what, Code(outcome)

    return Table(("when", "who", "what", "outcome"), list(map(row, actions_on(incident, mutes))))


def request_outcome(incident: Incident, request: Request) -> str:
    """What the store knows of the DAG run that was asked for. Empty while it knows nothing."""
    checks = (each.outcome.replace("_", " ") for each in incident.checks if each.run == request.run)
    failures = (f"failed: {each.reason}" for each in incident.failed_runs if each.run == request.run)
    return next(chain(checks, failures), "") if request.run else ""


def mute_paragraph(mute: Mute) -> Paragraph:
    who = Code(f"(Muted{by_whom(mute.user, mute.time)}.)" if mute.time else "")
    return Paragraph((Code(mute.case), f" is muted until {mute.until}. ", Code(mute.reason), " ", who))


def _decisions(incident: Incident) -> Iterator[Action]:
    for request in incident.requests:
        base = (" on ", Code(request.base)) if request.base else ()
        check: Line = ("asked to check ", Code(request.build), *base)
        yield Action(request.time, request.user, check if request.build else "asked for a bisection", request)
    asked = {request.run for request in incident.requests}
    for done in incident.checks:
        if not done.run or done.run not in asked:
            outcome = f": {done.outcome.replace('_', ' ')}"
            yield Action(done.time, done.user, ("checked ", Code(build_label(done.build)), outcome))
    if (acceptance := incident.acceptance) and acceptance.time:
        yield Action(acceptance.time, acceptance.user, ("accepted it: ", Code(acceptance.reason)))


def _muting(incident: Incident, mutes: Sequence[Mute]) -> Iterator[Action]:
    """The mutes of its cases that were made during its life."""
    for mute in mutes:
        if not (mute.time and incident.night <= mute.time.date() <= incident.closed.date()):
            continue
        if any(matches(case, mute.case) for case in incident.cases):
            why = (": ", Code(mute.reason)) if mute.reason else ()
            muted: Line = ("muted ", Code(mute.case), f" until {mute.until}", *why)
            is_undoing = mute.until < mute.time.date()
            yield Action(mute.time, mute.user, ("unmuted ", Code(mute.case)) if is_undoing else muted)
