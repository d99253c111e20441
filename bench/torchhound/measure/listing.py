"""Lists a suite's cases, using a worker that does not import the framework."""

import tempfile
from contextlib import closing
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.builds.environments import Environment
from torchhound.measure.arm import Arm, CaseFailedError, Launch, Workload
from torchhound.records.results import Case
from torchhound.records.settings import Measuring
from torchhound.suites.files import case_from
from torchhound.suites.shipping import SuiteFiles


def list_cases(suite: SuiteFiles, environment: Environment, measuring: Measuring) -> list[Case]:
    """The cases have no `definition`, because digests take time to compute and no listing shows them."""
    launch, workload = Launch(environment, only_listing=True), Workload(suite, "cpu", measuring)
    with (
        tempfile.TemporaryDirectory(prefix="torchhound-") as folder,
        closing(Arm(launch, workload, None, 0, Path(folder, "arm"))) as arm,
    ):
        try:
            return [case_from(each) for each in arm.cases()]
        except CaseFailedError as failure:
            hint = ". Name a build that has it with --build" if "ModuleNotFoundError" in str(failure) else ""
            raise TorchhoundError(f"The suite {suite.path} fails {failure}{hint}.") from None
