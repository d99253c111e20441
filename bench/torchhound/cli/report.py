"""`torchhound report`"""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from torchhound.cli.opening import require_store, workspace_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, say


def report(
    folder: Annotated[
        Path, typer.Argument(help="A new or empty folder, or that of an earlier report.")
    ] = Path("torchhound-report"),
    store: StoreOption = None,
    nights: Annotated[
        int, typer.Option(min=1, help="How many of each target's newest nights get a page.")
    ] = 28,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Write the raw pairs of every case, even an unchanged one.")
    ] = False,
    all_cases: Annotated[
        bool, typer.Option("--all-cases", help="Write the history of every case, however many there are.")
    ] = False,
) -> None:
    """Write the pages of the Airflow UI as static files."""
    from torchhound.pages.files import write_pages

    require_store(store)
    today = dt.datetime.now(dt.UTC).date()
    with progress():
        count = write_pages(workspace_for(store), folder.expanduser(), today, nights, all_pairs, all_cases)
    say(f"Wrote {count} pages. Open {folder / 'index.html'}")
