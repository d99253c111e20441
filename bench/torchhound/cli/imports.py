"""`torchhound import`"""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from torchhound.base.wording import counted
from torchhound.cli.opening import store_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, say

_OUTCOMES = {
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
        typer.Option(
            metavar="YYYY-MM-DD", help="The date of runs that have none. Import again to correct it."
        ),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Add other tools' results to the store, for `changes` and `export`. Doing it twice changes nothing.

    It reads what `compare` reads. If one file cannot be read, none is imported. Importing a file again
    repairs its run if that is damaged.
    """
    from torchhound.formats.recognize import night_of, read_runs, time_in_name

    runs = [(file, run) for file in files for run in read_runs(file, pool_repeats=False) if run.measurements]

    from torchhound.formats.importing import Importer

    opened = store_for(store)
    importer, added = Importer(opened), 0
    for file, run in runs:
        # A treatment goes one second after its control, since both may be given the same time.
        later = dt.timedelta(seconds=run.is_treatment)
        given = date and date.replace(tzinfo=dt.UTC) + later
        changed = dt.datetime.fromtimestamp(file.stat().st_mtime, dt.UTC)
        guessed = (time_in_name(file) or night_of(run) or changed) + later
        with progress():
            done = importer.add(run, file.name, given, guessed)
        source = ", the file's last change" if done.time == changed + later else ""
        time, measurements = (
            f"{done.time:%Y-%m-%d %H:%M}{source}",
            counted(len(run.measurements), "measurement"),
        )
        say(f"{done.id}  {file}: {_OUTCOMES[done.outcome].format(measurements=measurements, time=time)}")
        added += done.outcome == "new"
    say(f"Imported {counted(added, 'new run')} into {opened.location}.", "bold")
