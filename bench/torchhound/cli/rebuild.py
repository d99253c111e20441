"""`torchhound rebuild`"""

import datetime as dt
from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, show_text
from torchhound.errors import TorchhoundError


def rebuild(
    first: Annotated[
        str | None, typer.Argument(metavar="[FIRST]", help="The first night. By default all nights.")
    ] = None,
    last: Annotated[
        str | None, typer.Argument(metavar="[LAST]", help="The last night. By default the first.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also judge intact nights again.")] = False,
    store: StoreOption = None,
) -> None:
    """Write the summaries again from the samples. It changes no incident, and tells nobody."""
    from torchhound.builds.resolve import parse_night
    from torchhound.nights.plan import planned_targets
    from torchhound.nights.summaries import rebuild_summaries
    from torchhound.report.phrases import counted
    from torchhound.report.text import plain
    from torchhound.settings import load_settings
    from torchhound.store import open_store

    start, end = (parse_night(first), parse_night(last or first)) if first else (dt.date.min, dt.date.max)
    if end < start:
        raise TorchhoundError(f"The last night, {end}, is before the first, {start}.")
    opened = open_store(load_settings(store).store_location)
    if not planned_targets(opened):
        raise TorchhoundError(f"The store {opened.location} holds no night yet.")
    with progress():
        runs = rebuild_summaries(opened, start, end, everything)
    show_text(plain(f"Wrote the summaries, and judged {counted(len(runs), 'run')} again."))
