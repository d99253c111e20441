"""`torchhound report`"""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, show_text
from torchhound.report.text import plain


def report(
    folder: Annotated[
        Path, typer.Argument(help="A new or empty folder, or that of an earlier report.")
    ] = Path("torchhound-report"),
    store: StoreOption = None,
    nights: Annotated[
        int, typer.Option(min=1, help="How many of each target's newest nights get a page.")
    ] = 28,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Also the raw pairs of unchanged cases.")
    ] = False,
) -> None:
    """Write the pages of the Airflow UI as static files."""
    from torchhound.builds.workspace import Workspace
    from torchhound.pages.files import write_pages
    from torchhound.settings.loading import load_settings

    today = dt.datetime.now(dt.UTC).date()
    with progress():
        count = write_pages(Workspace(load_settings(store)), folder.expanduser(), today, nights, all_pairs)
    show_text(plain(f"Wrote {count} pages. Open {folder / 'index.html'}"))
