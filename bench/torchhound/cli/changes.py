"""`torchhound changes`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import store_for
from torchhound.cli.options import Format, FormatOption, StoreOption
from torchhound.cli.output import progress, show

if TYPE_CHECKING:
    import pandas as pd


def changes(
    file: Annotated[
        Path | None, typer.Argument(help="Parquet or CSV with the columns series, index and value.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Find where series moved to a new level, in FILE or else in the store."""
    from torchhound.formats.history import read_history
    from torchhound.judge.changes import find_changes
    from torchhound.report.changes import changes_document, changes_json

    if file and store:
        raise TorchhoundError("Give either FILE or --store, not both.")
    with progress():
        history = read_history(file) if file else _stored(store)
    found = find_changes(history)
    show(format, changes_document(found, history), changes_json(found))


def _stored(store: str | None) -> "pd.DataFrame":
    from torchhound.formats.from_store import stored_series

    opened = store_for(store)
    if (series := stored_series(opened)).empty and not (opened.keys("verdicts/") or opened.keys("imported/")):
        raise TorchhoundError(f"The store {opened.location} holds no night yet, and no imported series.")
    return series
