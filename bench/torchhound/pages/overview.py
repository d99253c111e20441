"""The overview page, and the daily digest, which says the same in a few lines of text."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchhound.base.wording import counted
from torchhound.builds.workspace import Workspace
from torchhound.formats.imported_summary import ImportedOverview
from torchhound.incidents.model import Mute
from torchhound.incidents.records import read_mutes
from torchhound.judge.score import EQUAL, Anchored
from torchhound.judge.self_check import SelfCheck, self_check
from torchhound.judge.table import IS_CHECK
from torchhound.nights.plan import stored_targets
from torchhound.nights.status import NightStatus
from torchhound.nights.undecided import Streak
from torchhound.pages.blind_spots import CaseCost, costliest, undecided
from torchhound.pages.incidents import check_incidents, stored_incidents
from torchhound.pages.runs import DAY, Day, night_before, read_days, stored_nights
from torchhound.report.incidents import IncidentStatus, read_statuses
from torchhound.report.text import plain
from torchhound.store.objects import collect_damage
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import score_in

_NIGHTS = 28
_CLOSED = 5
_MOST_LISTED = 10


@dataclass(frozen=True)
class TargetView:
    name: str
    is_scheduled: bool
    """False for one that is in the store but not in the settings."""
    days: Sequence[Day]
    latest: Sequence[Day]
    """Today's night if it has started, and yesterday's until today's is judged. Empty if none has run."""
    status: str
    score: Anchored | None
    check: SelfCheck
    missing_wheels: Sequence[dt.date]
    undecided: Sequence[Streak]
    costs: Sequence[CaseCost]

    @property
    def warnings(self) -> list[str]:
        """One sentence for each of the latest nights that was not judged, or did not check everything."""
        return [text for day in self.latest if self.is_scheduled and (text := _warning(self.name, day))]


@dataclass(frozen=True)
class Overview:
    targets: Sequence[TargetView]
    open: Sequence[IncidentStatus]
    closed: Sequence[IncidentStatus]
    """The incidents that were closed last."""
    mutes: Sequence[Mute]
    damage: Sequence[str]
    """A message for each stored object that cannot be read. If there are any, an incident may be missing."""
    imported: ImportedOverview | None = None
    """Only the page has it. The digest is about the nights."""

    @property
    def has_only_imports(self) -> bool:
        return bool(self.imported) and not (self.open or self.damage or any(t.latest for t in self.targets))

    @property
    def headline(self) -> str:
        started = [target for target in self.targets if target.latest]
        if self.imported and self.has_only_imports:
            changes = sum(source.changes for source in self.imported.sources)
            found = f", with {counted(changes, 'change point')}" if changes else ""
            return f"{self.imported.series:,} imported series{found}."
        if not (started or self.open or self.damage):
            return "No night has run yet."
        stuck = sum(bool(each.stuck_since) for each in self.open)
        warnings = [
            *(warning for target in started for warning in target.warnings),
            *(
                f"No night has run on {each.name}."
                for each in self.targets
                if each.is_scheduled and not each.latest
            ),
            *([f"{counted(stuck, 'stuck bisection')}."] if stuck else []),
            *(["Part of the store cannot be read."] if self.damage else []),
        ]
        return " ".join(
            [f"{counted(len(self.open), 'open incident').capitalize()}.", *(warnings or ["Last night ran."])]
        )


def read_overview(workspace: Workspace, snapshot: Snapshot, today: dt.date) -> Overview:
    with collect_damage() as damage:
        check_incidents(snapshot)
        incidents = stored_incidents(snapshot)
        still_open = read_statuses(snapshot, (each for each in incidents if each.state == "open"))
        targets = [
            _target(workspace, snapshot, name, today)
            for name in dict.fromkeys([*workspace.settings.targets, *stored_targets(snapshot)])
        ]
        return Overview(
            targets=targets,
            open=still_open,
            closed=read_statuses(snapshot, incidents[len(still_open) :][:_CLOSED]),
            mutes=[mute for mute in read_mutes(snapshot) if mute.until >= today],
            damage=damage.messages,
        )


def digest_text(workspace: Workspace, today: dt.date) -> str:
    """Plain text, with one line for each fact. The caller escapes it for a medium that has markup."""
    overview = read_overview(workspace, Snapshot(workspace.store), today)
    parts = (
        [f"torchhound, {today}: {overview.headline}"],
        _some([_incident_line(each) for each in overview.open]),
        *(list(_target_lines(target)) for target in overview.targets),
        _some([f"Muted until {mute.until}: {mute.case}" for mute in overview.mutes]),
        _some(overview.damage),
    )
    return "\n\n".join("\n".join(plain(line).plain for line in lines) for lines in parts if lines)


def _target(workspace: Workspace, snapshot: Snapshot, name: str, today: dt.date) -> TargetView:
    newest = night_before(snapshot, name)
    nights = stored_nights(snapshot, name, newest - _NIGHTS * DAY) if newest else []
    is_scheduled = name in workspace.settings.targets
    # A target that stopped long ago shows its last nights, and not a row of empty ones.
    is_current = not nights or (is_scheduled and today - nights[-1] < _NIGHTS // 2 * DAY)
    last = max([today, *nights]) if is_current else nights[-1]
    first = max(last - (_NIGHTS - 1) * DAY, min([last + DAY, *nights]))
    days = read_days(snapshot, name, first, last, today)
    judged = [day.runs[0] for day in days if day.status.is_judged and day.runs[0].verdicts]
    scores = (score_in(run.verdicts) for day in reversed(days) for run in day.runs)
    latest = _latest(days, today)
    return TargetView(
        name=name,
        is_scheduled=is_scheduled,
        days=days,
        latest=latest,
        status=_status(days, latest, today),
        score=next(filter(None, scores), None),
        check=self_check(row for day in days for run in day.runs for row in run.rows(IS_CHECK)),
        missing_wheels=[day.night for day in days if day.status.state == "no_wheel" and is_scheduled],
        undecided=undecided(snapshot, name, newest),
        costs=costliest(judged),
    )


def _latest(days: Sequence[Day], today: dt.date) -> list[Day]:
    if not any(day.runs for day in days):
        return []
    known = {day.night: day for day in days}
    tonight = [known[today]] if today in known and known[today].runs else []
    if tonight and (tonight[0].status.is_judged or days[0].night == today):
        return tonight
    return [known.get(today - DAY, Day(today - DAY, NightStatus("not_run"), ())), *tonight]


def _warning(target: str, day: Day) -> str:
    status, notes = day.status, day.status.notes[:1]
    if status.state == "unfinished" and not notes:
        return f"The night of {day.night} has not finished on {target}."
    if not status.is_judged:
        return " ".join((f"The night of {day.night} was not judged on {target} ({status.words}).", *notes))
    if notes:
        return f"The night of {day.night} needs attention on {target}: {notes[0]}"
    return (
        f"The night of {day.night} gave no conclusive verdict on {target}." if status.state == "blind" else ""
    )


def _status(days: Sequence[Day], latest: Sequence[Day], today: dt.date) -> str:
    if not latest:
        return "No night has run yet."
    said = [f"{day.night}: {day.status.summary}" for day in latest]
    if any(day.status.is_judged for day in latest):
        return " ".join(said)
    newest = [day for day in days if day.status.is_judged][-1:]
    ago = [f"Last judged on {day.night}, {counted((today - day.night).days, 'day')} ago." for day in newest]
    return " ".join([*said, *(ago or ["No recent night was judged."])])


def _incident_line(status: IncidentStatus) -> str:
    incident = status.incident
    more = f", and {len(incident.cases) - 1} more" if len(incident.cases) > 1 else ""
    what = f"{status.worst.case} {status.effect}{more}"
    cause = ". ".join(filter(None, (status.cause, status.advice)))
    return f"Incident {incident.id} on {incident.target} since {incident.night}: {what}. {cause}"


def _target_lines(target: TargetView) -> Iterator[str]:
    yield f"{target.name}: {target.status}"
    if score := target.score:
        yield f"  Score on {score.night}: {score.value:.0f}, against {EQUAL} for {score.anchor}."
    period = f"from {target.days[0].night} to {target.days[-1].night}" if target.days else ""
    if target.check.tests:
        alarms, tests = counted(target.check.false_alarms, "false alarm"), counted(target.check.tests, "test")
        yield f"  Self-checks {period}: {alarms} in {tests}."
    if missing := target.missing_wheels:
        yield f"  Nights with no wheel {period}: {len(missing)}, the last on {missing[-1]}."
    if cases := list(dict.fromkeys(each.case for each in target.undecided)):
        yield f"  No conclusive verdict for several nights: {', '.join(_some(cases))}."


def _some(lines: Sequence[str]) -> Sequence[str]:
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"and {more} more"] if more > 0 else lines
