"""Reads and writes the JSON of TorchBench's bisector."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torchhound.base.models import Model
from torchhound.formats.torchbench import is_metrics, metrics_document, read_metrics
from torchhound.records.runs import ToolRun, parse_time


class _BisectorStep(Model):
    commit1: str
    commit1_time: str | None = None
    commit1_digest: dict[str, Any]
    commit2: str
    commit2_time: str | None = None
    commit2_digest: dict[str, Any]

    def runs(self) -> tuple[ToolRun, ToolRun]:
        before = _run(self.commit1, self.commit1_time, self.commit1_digest)
        return before, _run(self.commit2, self.commit2_time, self.commit2_digest)


class _BisectorFile(Model):
    result: list[_BisectorStep]


def is_bisection(document: Any) -> bool:
    """Accepts the whole file, or only its `result`, which is what TorchBench's GitHub issues quote."""
    if isinstance(document, dict):
        return {"start", "end", "result"} <= document.keys()
    return bool(document) and isinstance(document[0], dict) and "commit1" in document[0]


def read_bisection(document: Any) -> list[ToolRun]:
    """Two runs for each suspected commit: that of the commit before it, then its own."""
    file = _BisectorFile.model_validate(document if isinstance(document, dict) else {"result": document})
    return [run for step in file.result for run in step.runs()]


def bisection_document(
    project: str, start: ToolRun, end: ToolRun, steps: Sequence[tuple[ToolRun, ToolRun]]
) -> dict[str, Any]:
    return {
        "target_repo": project,
        "start": start.commit,
        "start_version": start.version or "unknown",
        "end": end.commit,
        "end_version": end.version or "unknown",
        "result": [
            _commit_fields("commit1", before) | _commit_fields("commit2", suspect)
            for before, suspect in steps
        ],
    }


def _run(commit: str, time: str | None, digest: dict[str, Any]) -> ToolRun:
    run = read_metrics(digest if is_metrics(digest) else {"metrics": digest})
    time = time and time.replace(" +", "+").replace(" -", "-")
    return replace(run, commit=run.commit or commit, time=parse_time(time))


def _commit_fields(name: str, run: ToolRun) -> dict[str, Any]:
    time = run.time and f"{run.time:%Y-%m-%d %H:%M:%S %z}"
    return {name: run.commit, f"{name}_time": time, f"{name}_digest": metrics_document(run)}
