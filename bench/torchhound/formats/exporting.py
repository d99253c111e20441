"""Stored results as the text of the file that `torchhound export` is asked for."""

import json
from dataclasses import asdict, fields

from torchhound.base.errors import TorchhoundError
from torchhound.builds.workspace import Workspace
from torchhound.formats.from_bisection import exported_bisection, only_bisection
from torchhound.formats.from_store import Source, find_source, stored_series
from torchhound.formats.regression import regression_yaml
from torchhound.formats.spreadsheet import series_csv, to_csv
from torchhound.formats.torchbench import metrics_document
from torchhound.formats.v3 import v3_document
from torchhound.judge.verdicts import Verdict


def exported(workspace: Workspace, kind: str, name: str | None, target: str | None, control: bool) -> str:
    store = workspace.store
    if kind == "bisection":
        return _json(exported_bisection(workspace, name or only_bisection(store)))
    if kind == "csv" and not (name or target):
        series = stored_series(store)
        if not series.empty or store.keys("imported/"):
            return series_csv(series)
    source = find_source(store, name, target)
    if kind == "csv":
        return _csv(source)
    run = source.control if control or kind == "regression" else source.treatment
    if run is None:
        raise TorchhoundError("An imported run has no control. Use `compare` on two files, with --output.")
    if kind == "regression":
        signals = {(row.case, row.metric) for row in source.verdicts if row.is_signal}
        return regression_yaml(run, source.treatment, signals)
    return _json(metrics_document(run) if kind == "metrics" else v3_document(run))


def _csv(source: Source) -> str:
    if source.verdicts:
        columns = [each.name for each in fields(Verdict) if each.name != "counts"]
        return to_csv(columns, map(asdict, source.verdicts))
    rows = (asdict(each) | asdict(each.quantity) for each in source.treatment.measurements)
    return to_csv(("case", "metric", "value", "unit", "deviation", "failure"), rows)


def _json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
