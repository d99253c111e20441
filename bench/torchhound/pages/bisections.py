"""The list of bisections, and the page of each, whether it belongs to an incident or was asked for."""

import datetime as dt
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torchhound.bisection.activity import STUCK_AFTER, last_progress, progress_prefix
from torchhound.bisection.state import (
    BisectionRequest,
    Command,
    has_request,
    incident_of,
    is_finished,
    key,
    read_request,
    read_result,
    result_key,
)
from torchhound.pages.bisection import BisectionProgress, read_progress
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.listing import ListPage, page_span
from torchhound.pages.paths import NoPageError
from torchhound.records.bisection import BisectionResult
from torchhound.report.bisection import bisection_headline
from torchhound.report.document import Fact
from torchhound.report.groups import case_names
from torchhound.report.incidents import read_status
from torchhound.store.catalog import read_catalog
from torchhound.store.copies import prefetch_copied
from torchhound.store.objects import if_intact
from torchhound.store.pack import PACK_KEY
from torchhound.store.snapshot import Snapshot


@dataclass(frozen=True)
class Bisection:
    id: str
    started: dt.datetime | None
    """None if an earlier release stored it."""
    request: BisectionRequest | None
    """None if it cannot be read."""
    result: BisectionResult | None
    is_finished: bool
    stuck_since: dt.datetime | None
    """The last progress of an unfinished one that has made none for a long time."""

    @property
    def is_bisecting(self) -> bool:
        return not self.is_finished

    @property
    def headline(self) -> str:
        if self.is_finished:
            return bisection_headline(self.result) if self.result else "The result cannot be read"
        return f"Stuck since {self.stuck_since:%Y-%m-%d}" if self.stuck_since else "Not finished yet"

    @property
    def incident(self) -> str:
        """Only an incident gives a bisection its signals."""
        return incident_of(self.id) if self.request and self.request.signals else ""

    @property
    def date(self) -> dt.date | None:
        """An earlier release recorded the day of a suite's job, and nothing for a command."""
        if self.started or self.request is None or isinstance(self.request.workload, Command):
            return self.started and self.started.date()
        return self.request.workload.date

    @property
    def ends(self) -> tuple[str, str] | None:
        if self.request is None:
            return None
        names = [wheel.name for wheel in self.request.wheels] or [each[:12] for each in self.request.commits]
        return (names[0], names[-1]) if names else None

    @property
    def subject(self) -> str:
        """What it measures: cases, a suite or a command."""
        if self.request is None:
            return ""
        workload, cases = self.request.workload, list(dict.fromkeys(s.case for s in self.request.signals))
        if cases:
            return cases[0] + (f", and {len(cases) - 1} more" if cases[1:] else "")
        if isinstance(workload, Command):
            return workload.run
        keywords = (word for each in workload.selection.keywords for word in ("-k", each))
        return shlex.join([workload.selection.suite, *keywords])

    @property
    def facts(self) -> list[Fact]:
        if (request := self.request) is None:
            return []
        workload = request.workload
        good, bad = self.ends or ("", "")
        facts = [("repository", request.repo or ""), ("good", good), ("bad", bad)]
        if isinstance(workload, Command):
            better = "higher" if workload.higher_is_better else "lower"
            return [
                *facts,
                ("command", workload.run),
                ("build", workload.build or ""),
                ("value", f"{better} is better"),
            ]
        cases = case_names(list(dict.fromkeys(signal.case for signal in request.signals)))
        return [
            *facts,
            ("suite", workload.selection.suite),
            ("cases", ", ".join(cases) or " or ".join(workload.selection.keywords)),
            ("device", workload.device),
        ]


@dataclass(frozen=True)
class BisectionPage:
    bisection: Bisection
    progress: BisectionProgress | None


def list_bisections(snapshot: Snapshot, number: int) -> ListPage[Bisection]:
    (start, end), names = page_span(number), newest_bisections(snapshot)
    if number > 1 and start >= len(names):
        raise NoPageError(f"The list of bisections has no page {number}.")
    rows = _read(snapshot, names[start:end])
    rows.sort(key=lambda each: (bool(each.started), each.date or dt.date.min), reverse=True)
    return ListPage(rows, number, len(names) > end)


def newest_bisections(snapshot: Snapshot) -> list[str]:
    """Their ids. Those of earlier releases are not in the catalog, and follow by their incident's night."""
    snapshot.fetch_ahead([PACK_KEY])
    snapshot.list_folders_ahead("bisections/")
    known = _start_times(snapshot)
    if older := [name for name in snapshot.folders("bisections/") if _is_id(name) and name not in known]:
        nights = {incident.id: incident.night for incident in stored_incidents(snapshot)}
        older.sort(key=lambda name: (nights.get(incident_of(name), dt.date.max), name), reverse=True)
    return [*known, *older]


def read_bisection(snapshot: Snapshot, name: str) -> BisectionPage:
    snapshot.fetch_ahead([PACK_KEY])
    if not (_is_id(name) and ((progress := read_progress(snapshot, name)) or has_request(snapshot, name))):
        raise NoPageError(f"There is no bisection {name}.")
    return BisectionPage(_read(snapshot, [name])[0], progress)


def _is_id(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}(-\d+)?", name))


def _start_times(snapshot: Snapshot) -> dict[str, dt.datetime]:
    return snapshot.once(
        "bisections", lambda: {entry.id: entry.time for entry in read_catalog(snapshot, "bisections")}
    )


def _read(snapshot: Snapshot, names: Sequence[str]) -> list[Bisection]:
    prefetch_copied(
        snapshot, [each for name in names for each in (key(name, "request.json"), result_key(name))]
    )
    for name in names:
        if not is_finished(snapshot, name):
            snapshot.list_ahead(progress_prefix(f"{name}/"))
    times = _start_times(snapshot)
    return [
        Bisection(
            id=name,
            started=times.get(name),
            request=if_intact(partial(read_request, snapshot, name)),
            result=read_result(snapshot, name),
            is_finished=is_finished(snapshot, name),
            stuck_since=None if is_finished(snapshot, name) else _stuck_since(snapshot, name),
        )
        for name in names
    ]


def _stuck_since(snapshot: Snapshot, name: str) -> dt.datetime | None:
    """An incident's bisection follows the incident's rule, so that the two pages agree."""
    for incident in stored_incidents(snapshot):
        if name in incident.bisections:
            return read_status(snapshot, incident, name).stuck_since
    last = last_progress(snapshot, f"{name}/")
    return last if last and dt.datetime.now(dt.UTC) - last > STUCK_AFTER else None
