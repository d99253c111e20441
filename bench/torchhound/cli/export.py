"""`torchhound export`"""

import json
from dataclasses import asdict, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import workspace_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, show_plain
from torchhound.cli.output_files import prepare_outputs, write_text

if TYPE_CHECKING:
    from torchhound.builds.workspace import Workspace
    from torchhound.formats.from_store import Source


class ExportFormat(StrEnum):
    csv = "csv"
    metrics = "metrics"
    regression = "regression"
    bisection = "bisection"
    v3 = "v3"


def export(
    source: Annotated[
        str | None,
        typer.Argument(help="A night's date, or the id of an experiment, an imported run or a bisection."),
    ] = None,
    format: Annotated[
        ExportFormat,
        typer.Option(help="CSV; TorchBench's metrics, regression YAML or bisection JSON; or v3 records."),
    ] = ExportFormat.csv,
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
    if control and format not in (ExportFormat.metrics, ExportFormat.v3):
        raise TorchhoundError("--control needs --format metrics or --format v3.")
    prepare_outputs(output)
    with progress():
        text = _exported(workspace_for(store), format, source, target, control)
    if output:
        write_text(output, text)
    else:
        show_plain(text)


def _exported(
    workspace: "Workspace", kind: ExportFormat, name: str | None, target: str | None, control: bool
) -> str:
    from torchhound.formats.from_bisection import exported_bisection, only_bisection
    from torchhound.formats.from_store import find_source, stored_series
    from torchhound.formats.regression import regression_yaml
    from torchhound.formats.spreadsheet import series_csv
    from torchhound.formats.torchbench import metrics_document
    from torchhound.formats.v3 import v3_document

    store = workspace.store
    if kind is ExportFormat.bisection:
        return _json(exported_bisection(workspace, name or only_bisection(store)))
    if kind is ExportFormat.csv and not (name or target):
        series = stored_series(store)
        if not series.empty or store.keys("imported/"):
            return series_csv(series)
    source = find_source(store, name, target)
    if kind is ExportFormat.csv:
        return _csv(source)
    run = source.control if control or kind is ExportFormat.regression else source.treatment
    if run is None:
        raise TorchhoundError("An imported run has no control. Use `compare` on two files, with --output.")
    if kind is ExportFormat.regression:
        signals = {(row.case, row.metric) for row in source.verdicts if row.is_signal}
        return regression_yaml(run, source.treatment, signals)
    return _json(metrics_document(run) if kind is ExportFormat.metrics else v3_document(run))


def _csv(source: "Source") -> str:
    from torchhound.formats.spreadsheet import to_csv
    from torchhound.judge.verdicts import Verdict

    if source.verdicts:
        columns = [each.name for each in fields(Verdict) if each.name != "counts"]
        return to_csv(columns, map(asdict, source.verdicts))
    rows = (asdict(each) | asdict(each.quantity) for each in source.treatment.measurements)
    return to_csv(("case", "metric", "value", "unit", "deviation", "failure"), rows)


def _json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
