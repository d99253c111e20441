"""`torchhound import`"""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import show_text
from torchhound.report.text import plain


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files of other tools.")],
    date: Annotated[
        dt.datetime | None,
        typer.Option(metavar="YYYY-MM-DD", help="For a run with no time. By default its file's last change."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Add other tools' results to the store, for `changes` and `export`. Doing it twice changes nothing.

    It reads what `compare` reads. If one file cannot be read, none is imported.
    """
    from torchhound.formats.recognize import read_runs

    runs = [(file, run) for file in files for run in read_runs(file) if run.measurements]

    from torchhound.report.phrases import counted
    from torchhound.settings import load_settings
    from torchhound.store import open_store
    from torchhound.store.imported import import_run

    opened = open_store(load_settings(store).store_location)
    added = 0
    for file, run in runs:
        changed = dt.datetime.fromtimestamp(file.stat().st_mtime, dt.UTC)
        time = run.time or (date.replace(tzinfo=dt.UTC) if date else changed)
        run_id, is_new = import_run(opened, run, file.name, time)
        guess = "" if run.time or date else ", the file's last change"
        news = f"{counted(len(run.measurements), 'measurement')} of {time:%Y-%m-%d %H:%M}{guess}"
        show_text(plain(f"{run_id}  {file}: {news if is_new else 'already there'}"))
        added += is_new
    show_text(plain(f"Imported {counted(added, 'new run')} into {opened.location}.", "bold"))
