"""Rebuilds a bisection's lost result from its stored measurements. Nothing is measured."""

from torchhound.bisection.cases import SuiteBisection
from torchhound.bisection.compiled import CompilationsNeededError
from torchhound.bisection.journal import FinishedError, Journal
from torchhound.bisection.state import read_request
from torchhound.builds.workspace import Workspace
from torchhound.records.bisection import BisectionResult
from torchhound.records.jobs import Job


def replayed_result(workspace: Workspace, bisection_id: str) -> BisectionResult | None:
    """The result of an incident's bisection, without its profile. None if the evidence is not enough."""
    request = read_request(workspace.store, bisection_id)
    if not (isinstance(request.workload, Job) and request.signals):
        return None
    journal = Journal(workspace.store, bisection_id, request, may_measure=False)
    try:
        return SuiteBisection(request.workload, journal, workspace).result()
    except (FinishedError, CompilationsNeededError):
        return None
