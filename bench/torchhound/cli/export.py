"""`torchhound export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import require_store, workspace_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, show_plain
from torchhound.cli.output_files import prepare_outputs, write_text


def export(
    source: Annotated[
        str | None,
        typer.Argument(help="A night's date, or the id of an experiment, an imported run or a bisection."),
    ] = None,
    format: Annotated[
        Literal["csv", "metrics", "regression", "bisection", "v3"],
        typer.Option(help="CSV; TorchBench's metrics, regression YAML or bisection JSON; or v3 records."),
    ] = "csv",
    target: Annotated[str | None, typer.Option(help="The night's target, if there are several.")] = None,
    control: Annotated[
        bool, typer.Option("--control", help="For metrics and v3: the control's run, not the treatment's.")
    ] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, and do not print.")] = None,
    store: StoreOption = None,
) -> None:
    """Write stored results as other tools' files.

    With no SOURCE, CSV holds every series, and the other formats hold the last night.
    """
    from torchhound.formats.exporting import exported

    if control and format not in ("metrics", "v3"):
        raise TorchhoundError("--control needs --format metrics or --format v3.")
    require_store(store)
    prepare_outputs(output)
    with progress():
        text = exported(workspace_for(store), format, source, target, control)
    if output:
        write_text(output, text)
    else:
        show_plain(text)
