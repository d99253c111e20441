"""The overview, and the same in a few lines of text."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchhound.judge.incidents import Mute
from torchhound.judge.score import EQUAL, Anchored
from torchhound.judge.self_check import SelfCheck, self_check
from torchhound.pages.blind_spots import Cost, Undecided, costliest, undecided
from torchhound.pages.days import DAY, Day, mirrored_nights, read_days
from torchhound.pages.incidents import Followed, follow, stored_incidents
from torchhound.pages.runs import night_before, stored_nights, stored_targets
from torchhound.pages.snapshot import Snapshot
from torchhound.report.phrases import counted
from torchhound.report.text import plain
from torchhound.store.incidents import read_mutes
from torchhound.store.verdicts import score_in
from torchhound.workspace import Workspace

_NIGHTS = 28
_CLOSED = 5
_MOST_LISTED = 10


@dataclass(frozen=True)
class TargetView:
    name: str
    is_scheduled: bool
    """False for one that is in the store but not in the settings."""
    days: Sequence[Day]
    ran: bool
    """Whether today's night or yesterday's was judged."""
    status: str
    score: Anchored | None
    check: SelfCheck
    open_incidents: int
    missing_wheels: Sequence[dt.date]
    undecided: Sequence[Undecided]
    costs: Sequence[Cost]


@dataclass(frozen=True)
class Overview:
    targets: Sequence[TargetView]
    open: Sequence[Followed]
    closed: Sequence[Followed]
    """The newest few."""
    mutes: Sequence[Mute]

    @property
    def silent(self) -> list[str]:
        return [target.name for target in self.targets if target.is_scheduled and not target.ran]

    @property
    def headline(self) -> str:
        ran = f"Last night was not judged on {', '.join(self.silent)}" if self.silent else "Last night ran"
        started = any(day.runs for target in self.targets for day in target.days)
        incidents = counted(len(self.open), "open incident").capitalize()
        return f"{incidents}. {ran}." if started or self.open else "No night has run yet."


def read_overview(workspace: Workspace, snapshot: Snapshot, today: dt.date) -> Overview:
    incidents = stored_incidents(snapshot)
    still_open = follow(snapshot, (each for each in incidents if each.state == "open"))
    mutes = read_mutes(snapshot, snapshot.guard)
    return Overview(
        targets=[
            _target(workspace, snapshot, name, still_open, today)
            for name in dict.fromkeys([*workspace.settings.targets, *stored_targets(snapshot)])
        ],
        open=still_open,
        closed=follow(snapshot, incidents[len(still_open) :][:_CLOSED]),
        mutes=[mute for mute in mutes if mute.until >= today],
    )


def digest_text(workspace: Workspace, today: dt.date) -> str:
    """Plain text, with one line for each fact. The caller escapes it for a medium that has markup."""
    snapshot = Snapshot(workspace.store)
    overview = read_overview(workspace, snapshot, today)
    parts = (
        [f"torchhound, {today}: {overview.headline}"],
        _some([_incident_line(each) for each in overview.open]),
        *(list(_target_lines(target)) for target in overview.targets),
        _some([f"Muted until {mute.until}: {mute.case}" for mute in overview.mutes]),
        _some(sorted(snapshot.problems)),
    )
    return "\n\n".join("\n".join(plain(line).plain for line in lines) for lines in parts if lines)


def _target(
    workspace: Workspace,
    snapshot: Snapshot,
    name: str,
    still_open: Sequence[Followed],
    today: dt.date,
) -> TargetView:
    wheels = mirrored_nights(workspace, snapshot, name)
    newest = night_before(snapshot, name)
    nights = stored_nights(snapshot, name, newest - _NIGHTS * DAY) if newest else []
    is_scheduled = name in workspace.settings.targets
    # A target that stopped long ago shows its last nights, and not a row of empty ones.
    is_current = not nights or (is_scheduled and today - nights[-1] < _NIGHTS // 2 * DAY)
    last = max([today, *nights]) if is_current else nights[-1]
    first = max(last - (_NIGHTS - 1) * DAY, min([last + DAY, *nights, *wheels]))
    days = read_days(snapshot, name, wheels, first, last, today)
    judged = [day.runs[0] for day in days if day.is_judged]
    ran = bool(judged) and judged[-1].night >= today - DAY
    return TargetView(
        name=name,
        is_scheduled=is_scheduled,
        days=days,
        ran=ran,
        status=_status(days, ran, today),
        score=next(filter(None, (score_in(run.verdicts) for run in reversed(judged))), None),
        check=self_check(row for day in days for run in day.runs for row in run.checks),
        open_incidents=sum(each.incident.target == name for each in still_open),
        missing_wheels=[day.night for day in days if day.state == "no_wheel" and is_scheduled],
        undecided=undecided(judged),
        costs=costliest(judged),
    )


def _status(days: Sequence[Day], ran: bool, today: dt.date) -> str:
    if not any(day.runs for day in days):
        return "No night has run yet."
    recent = [day for day in days if day.night >= today - DAY and day.state != "waiting"]
    newest = [day for day in days if day.is_judged][-1:]
    if ran:
        return " ".join(f"{day.night}: {day.words}." for day in recent if day.night >= newest[0].night)
    said = [f"{day.night}: {day.words}." for day in recent]
    ago = [f"Last judged on {day.night}, {counted((today - day.night).days, 'day')} ago." for day in newest]
    return " ".join([*said, *(ago or ["No recent night was judged."])])


def _incident_line(followed: Followed) -> str:
    incident = followed.incident
    more = f", and {len(incident.cases) - 1} more" if len(incident.cases) > 1 else ""
    what = f"{followed.worst.case} {followed.effect}{more}"
    return f"Incident {incident.id} on {incident.target} since {incident.night}: {what}. {followed.cause}"


def _target_lines(target: TargetView) -> Iterator[str]:
    yield f"{target.name}: {target.status}"
    if score := target.score:
        yield f"  Score on {score.night}: {score.value:.0f}, against {EQUAL} for {score.anchor}."
    if target.check.tests:
        alarms, tests = counted(target.check.false_alarms, "false alarm"), counted(target.check.tests, "test")
        yield f"  Self-check: {alarms} in {tests}."
    if missing := target.missing_wheels:
        yield f"  No wheel on {counted(len(missing), 'night')}, last on {missing[-1]}."
    if cases := list(dict.fromkeys(each.verdict.case for each in target.undecided)):
        yield f"  Long without a conclusive verdict: {', '.join(_some(cases))}."


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"and {more} more"] if more > 0 else lines
