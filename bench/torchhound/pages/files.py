"""The pages as static files."""

import datetime as dt
import logging
from pathlib import Path
from urllib.parse import unquote

from torchhound.builds.workspace import Workspace
from torchhound.pages import paths
from torchhound.pages.chosen_pages import chosen_paths
from torchhound.pages.downloads import trace_paths, write_download
from torchhound.pages.imported import imported_summary
from torchhound.pages.rendering import ASSETS, asset
from torchhound.pages.report_folder import replacing_report
from torchhound.pages.site import Site, file_name
from torchhound.store.objects import collect_damage
from torchhound.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def write_pages(
    workspace: Workspace, folder: Path, today: dt.date, nights: int, all_pairs: bool, all_cases: bool = False
) -> int:
    """Returns the number of pages. `nights` is how many of each target's newest get pages of their own."""
    site = Site(workspace, today)
    # Damage is collected so that a damaged object is logged once, and not for each page.
    with replacing_report(folder) as draft, collect_damage():
        for name in ASSETS:
            _write(draft / "assets" / name, asset(name))
        imported_summary(site.snapshot).check()
        wanted = dict.fromkeys(chosen_paths(site.snapshot, nights, all_pairs, all_cases))
        site.files = {*wanted, *_copy_traces(site.snapshot, draft)}
        for number, path in enumerate(wanted):
            if number % 25 == 0:
                log.info("Writing page %d of %d", number + 1, len(wanted))
            _write(draft / unquote(file_name(path)), site.page(unquote(path.removeprefix(paths.OVERVIEW))))
    return len(wanted)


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
