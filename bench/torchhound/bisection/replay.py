"""Concludes a bisection again from its stored evidence, when its result is lost. Nothing is measured."""

from torchhound.bisection.cases import CaseWork
from torchhound.bisection.compiled import CompilationsNeededError
from torchhound.bisection.journal import FinishedError, Journal
from torchhound.bisection.state import read_request
from torchhound.builds.workspace import Workspace
from torchhound.records.bisection import BisectionResult
from torchhound.records.jobs import Job


class _ClosedJournal(Journal):
    may_measure = False

    def check_open(self) -> None:
        raise FinishedError


def replayed_result(workspace: Workspace, bisection_id: str) -> BisectionResult | None:
    """The result of an incident's bisection, without its profile. None if the evidence is not enough."""
    request = read_request(workspace.store, bisection_id)
    if not (isinstance(request.workload, Job) and request.signals):
        return None
    journal = _ClosedJournal(workspace.store, bisection_id, request)
    try:
        return CaseWork(request, request.workload, journal, workspace).result()
    except (FinishedError, CompilationsNeededError):
        return None
