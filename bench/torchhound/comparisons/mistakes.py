"""Finds the mistakes in a request early, before it waits for a compiler or a device."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from torchhound.builds.failures import mistake_or_outage
from torchhound.builds.resolve import check_names, resolve
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.requests import ComparisonRequest
from torchhound.measure.experiment import open_runner
from torchhound.measure.listing import list_cases
from torchhound.records.build import InstallError
from torchhound.records.jobs import Job, Selection
from torchhound.suites.selecting import select
from torchhound.suites.shipping import unpack_suite


def check_keyword(workspace: Workspace, selection: Selection) -> None:
    """Only a built-in suite is checked. Any other may need its build to load, or may not be trusted."""
    if selection.keywords and "/" not in selection.suite:
        with workspace.environments.open(resolve(f"python:{sys.executable}", workspace)) as environment:
            suite = unpack_suite(selection, workspace.cache)
            select(list_cases(suite, environment, workspace.settings.measuring), selection)


def check_builds(workspace: Workspace, request: ComparisonRequest) -> None:
    """This fetches the repositories that the builds name, so it is not for an untrusted request."""
    variant = workspace.settings.target_for(request.device).variant
    check_names((request.control, request.treatment), workspace, variant)


def check_job(workspace: Workspace, job: Job) -> None:
    """Install both builds on this machine, and load the suite with them."""
    on_cpu = job.model_copy(update={"device": "cpu", "instructions": False})  # another job may have the GPU
    with failed_install_as_mistake(), open_runner(on_cpu, workspace) as (runner, _):
        select(runner.cases(), job.selection)


@contextmanager
def failed_install_as_mistake() -> Iterator[None]:
    """Unless the network or the disk failed, the cause is a build or a requirement from the form."""
    try:
        yield
    except InstallError as error:
        raise mistake_or_outage(str(error)) from error
