"""`torchhound import`"""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, show_text
from torchhound.report.text import plain

_NEWS = {
    "new": "{measurements} of {time}",
    "known": "already there",
    "completed": "already there, and now stored with all that the file says",
    "moved": "moved to {time}",
    "repaired": "repaired, with {measurements} of {time}",
}


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files of other tools.")],
    date: Annotated[
        dt.datetime | None,
        typer.Option(metavar="YYYY-MM-DD", help="For a run with no time. Import it again to correct this."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Add other tools' results to the store, for `changes` and `export`. Doing it twice changes nothing.

    It reads what `compare` reads. If one file cannot be read, none is imported. Importing a file again
    repairs its run if that is damaged.
    """
    from torchhound.formats.recognize import night_of, read_runs, time_in_name

    runs = [(file, run) for file in files for run in read_runs(file, pool_repeats=False) if run.measurements]

    from torchhound.base.wording import counted
    from torchhound.formats.importing import Importer
    from torchhound.settings.loading import load_settings
    from torchhound.store import open_store

    opened = open_store(load_settings(store).store_location)
    importer, added = Importer(opened), 0
    for file, run in runs:
        later = dt.timedelta(seconds=run.is_treatment)  # than its control, which may get the same time
        given = date and date.replace(tzinfo=dt.UTC) + later
        changed = dt.datetime.fromtimestamp(file.stat().st_mtime, dt.UTC)
        with progress():
            done = importer.add(
                run, file.name, given, (time_in_name(file) or night_of(run) or changed) + later
            )
        time = f"{done.time:%Y-%m-%d %H:%M}" + (
            ", the file's last change" if done.time == changed + later else ""
        )
        news = _NEWS[done.outcome].format(
            measurements=counted(len(run.measurements), "measurement"), time=time
        )
        show_text(plain(f"{done.id}  {file}: {news}"))
        added += done.outcome == "new"
    show_text(plain(f"Imported {counted(added, 'new run')} into {opened.location}.", "bold"))
