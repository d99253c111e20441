"""The pages as static files."""

import datetime as dt
import logging
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from pyarrow.compute import field

from torchhound.builds.workspace import Workspace
from torchhound.judge.verdicts import QUIET
from torchhound.nights.plan import stored_targets
from torchhound.pages import paths
from torchhound.pages.downloads import trace_paths, write_download
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.rendering import ASSETS, asset
from torchhound.pages.report_folder import replacing_report
from torchhound.pages.runs import read_runs, stored_nights
from torchhound.pages.search import search_cases
from torchhound.pages.site import Site, file_name
from torchhound.store.objects import collect_damage
from torchhound.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def write_pages(workspace: Workspace, folder: Path, today: dt.date, nights: int, all_pairs: bool) -> int:
    """Returns the number of pages. `nights` is how many of each target's newest get pages of their own."""
    site = Site(workspace, today)
    # Damage is collected so that a damaged object is logged once, and not for each page.
    with replacing_report(folder) as draft, collect_damage():
        for name in ASSETS:
            _write(draft / "assets" / name, asset(name))
        wanted = dict.fromkeys(_paths(site.snapshot, nights, all_pairs))
        site.files = {*wanted, *_copy_traces(site.snapshot, draft)}
        for number, path in enumerate(wanted):
            if number % 25 == 0:
                log.info("Writing page %d of %d", number + 1, len(wanted))
            _write(draft / unquote(file_name(path)), site.page(unquote(path.removeprefix(paths.OVERVIEW))))
    return len(wanted)


def _paths(snapshot: Snapshot, nights: int, all_pairs: bool) -> Iterator[str]:
    yield from (paths.OVERVIEW, paths.SEARCH, paths.INCIDENTS)
    yield from (paths.incident_path(incident.id) for incident in stored_incidents(snapshot))
    for match in search_cases(snapshot).shown:
        # A wide suite has thousands of cases that passed the screen, and each page would draw charts.
        if match.open_incidents or any(row.verdict.verdict != "screened" for row in match.rows):
            yield paths.series_path(match.target, match.case)
    for target in stored_targets(snapshot):
        first = min(stored_nights(snapshot, target)[-nights:], default=dt.date.min)
        for night, runs in read_runs(snapshot, target, first, dt.date.max).items():
            yield paths.night_path(target, night)
            yield from (paths.night_path(target, night, run.id) for run in runs[1:])
            for run in runs:
                shown = run.rows(~field("verdict").isin(["screened"] if all_pairs else QUIET))
                yield from (paths.pairs_path(target, night, run.id, row.verdict.case) for row in shown)


def _copy_traces(snapshot: Snapshot, folder: Path) -> list[str]:
    """Returns their paths. Suites are left out, since a report has no login and they are source code."""
    traces = list(trace_paths(snapshot))
    for path in traces:
        (file := folder / file_name(path)).parent.mkdir(parents=True, exist_ok=True)
        write_download(snapshot, path.removeprefix(paths.DOWNLOADS), file)
    return traces


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
