"""A comparison of any two builds, on demand: what `torchhound ab` and the `compare` DAG share."""

import datetime as dt
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.builds.build import Build
from torchhound.builds.requirements import portable
from torchhound.builds.resolve import resolve
from torchhound.errors import TorchhoundError
from torchhound.judge.verdicts import Verdict
from torchhound.measure.experiment import check_device, judge_experiments
from torchhound.measure.jobs import Job, Selection, save_job
from torchhound.store import Store
from torchhound.store.samples import Conditions
from torchhound.suites.files import suite_reference
from torchhound.workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    job: Job
    verdicts: list[Verdict]
    conditions: Conditions

    @property
    def signals(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.is_signal]


def plan_comparison(
    workspace: Workspace,
    run: str,
    control: str,
    treatment: str,
    *,
    suite: str | None = None,
    keyword: str = "",
    device: str = "cpu",
    requirements: Sequence[str] = (),
    base: str | None = None,
) -> Job:
    """Resolve two builds as they are written, and store the job that compares them."""
    settings = workspace.settings
    check_device(device)
    selection = Selection(suite=suite_reference(suite or settings.suite), keyword=keyword)
    beside = tuple(map(portable, requirements))
    variant = settings.target_for(device).variant
    under = resolve(base, workspace, variant, None, requirements) if base else None
    job = Job(
        run=run,
        role="compare",
        target="on-demand",
        date=dt.datetime.now(dt.UTC).date(),
        control=resolve(control, workspace, variant, under, requirements),
        treatment=resolve(treatment, workspace, variant, under, requirements),
        selection=selection,
        device=device,
        requirements=beside,
        measuring=settings.measuring,
        judging=settings.judging,
    )
    return save_job(workspace.store, job)


def judge_comparison(store: Store, job: Job) -> Comparison:
    judged = judge_experiments(store, [job])
    verdicts = [verdict for verdict, _ in judged]
    if all(verdict.verdict == "failing" for verdict in verdicts):
        raise TorchhoundError(f"No case ran with either build. {verdicts[0].case}: {verdicts[0].detail}")
    return Comparison(job, verdicts, judged[0][1])


def reproduce_command(
    job: Job, control: Build, treatment: Build, keyword: str, base: Build | None = None
) -> str:
    """The command that compares two builds the way `job` did."""
    options = {
        "--suite": job.selection.suite,
        "-k": keyword,
        "--device": job.device,
        "--base": base and base.name,
    }
    words = [word for flag, value in options.items() if value for word in (flag, value)]
    extras = [word for requirement in job.requirements for word in ("--with", requirement)]
    return shlex.join(["torchhound", "ab", control.name, treatment.name, *words, *extras])
