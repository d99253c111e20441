"""`torchhound changes`"""

from pathlib import Path
from typing import Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import require_store, store_for
from torchhound.cli.options import FormatOption, StoreOption
from torchhound.cli.output import progress, show


def changes(
    file: Annotated[
        Path | None, typer.Argument(help="Parquet or CSV with the columns series, index and value.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = "text",
) -> None:
    """Find where series moved to a new level, in FILE or else in the store."""
    from torchhound.formats.from_store import stored_series
    from torchhound.formats.history import read_history
    from torchhound.judge.changes import find_changes
    from torchhound.report.changes import changes_document, changes_json
    from torchhound.store.verdicts import judged_targets

    if file and store:
        raise TorchhoundError("Give either FILE or --store, not both.")
    require_store(store)
    with progress():
        if file:
            history = read_history(file)
        else:
            history = stored_series(opened := store_for(store))
            if history.empty and not (judged_targets(opened) or opened.keys("imported/")):
                raise TorchhoundError(f"The store {opened.location} holds no night yet, and no import.")
    found = find_changes(history)
    show(format, changes_document(found, history), changes_json(found, history))
