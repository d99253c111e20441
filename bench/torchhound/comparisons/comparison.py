"""A comparison of any two builds, on demand: what `torchhound ab` and the `compare` DAG share."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchhound.base.errors import TorchhoundError
from torchhound.base.stopping import StopReason
from torchhound.builds.recipes import package_of
from torchhound.builds.requirements import portable
from torchhound.builds.resolve import project_folders, resolve_together
from torchhound.builds.workspace import Workspace
from torchhound.judge.speeds import Speed, speed
from torchhound.judge.verdicts import Verdict, check_any_ran, undecided
from torchhound.judge.warnings import warnings
from torchhound.measure.counters import find_counter
from torchhound.measure.experiment import check_device
from torchhound.measure.judged import Judged, judge_experiments
from torchhound.measure.on_demand_verdicts import store_verdicts
from torchhound.records.arms import NO_OPTIONS, ArmOptions, Arms, MeasuredCommand
from torchhound.records.jobs import ON_DEMAND, Job, Selection, keywords_of
from torchhound.records.results import Case, Frameworks, are_different
from torchhound.store import Store
from torchhound.store.jobs import save_job
from torchhound.store.samples import Conditions
from torchhound.suites.default import default_suite
from torchhound.suites.shipping import pack_suite, suite_requirements


@dataclass(frozen=True)
class Comparison:
    job: Job
    verdicts: list[Verdict]
    conditions: Conditions
    speeds: tuple[Speed, ...] = ()
    """For the cases that have a speed gate, or for all cases when two frameworks are compared."""
    warnings: tuple[str, ...] = ()
    cases: tuple[Case, ...] = ()
    stopped: StopReason | None = None
    """Why it ended before every case had its verdict, if it did."""
    unmeasured: tuple[str, ...] = ()
    """The cases that got no pair before that."""
    has_run: bool = True
    """False if it was stopped before any case had run with either build."""

    @property
    def is_across_frameworks(self) -> bool:
        return are_different(self.conditions.frameworks)

    @property
    def decisive_verdicts(self) -> list[Verdict]:
        """The rows that can fail the comparison.

        Two frameworks are expected to differ in time and memory, so between them only untimed cases count.
        """
        if not self.is_across_frameworks:
            return self.verdicts
        return [row for row in self.verdicts if row.kind in ("failure", "time") and row.ratio is None]

    @property
    def signals(self) -> list[Verdict]:
        return [verdict for verdict in self.decisive_verdicts if verdict.is_signal]

    @property
    def gate_verdicts(self) -> list[Verdict]:
        """The rows for the release gate, in which a case with an undecided gate is inconclusive."""
        open_gates = {each.case for each in self.speeds if each.is_undecided}
        doubts = [
            row
            for row in self.verdicts
            if row.case in open_gates and row.metric in ("latency", "throughput") and row.kind == "time"
            if row not in self.signals
        ]
        in_doubt = undecided(self.verdicts)
        sure = [
            row
            for row in self.decisive_verdicts
            if row not in doubts and (row.verdict != "inconclusive" or row in in_doubt)
        ]
        return [*sure, *(replace(row, verdict="inconclusive") for row in doubts)]

    @property
    def failed(self) -> bool:
        return bool(self.signals) or any(
            check.result == "failed" for each in self.speeds for check in each.checks
        )


def plan_comparison(
    workspace: Workspace,
    run: str,
    control: str,
    treatment: str,
    *,
    suite: str | None = None,
    keyword: str | Sequence[str] = (),
    tags: Sequence[str] = (),
    device: str = "cpu",
    requirements: Sequence[str] = (),
    arms: Arms = NO_OPTIONS,
    threads: int | None = None,
    command: MeasuredCommand | None = None,
    base: str | None = None,
    frameworks: Frameworks = (None, None),
    instructions: bool = False,
    pair_all: bool = False,
) -> Job:
    """Resolve two builds as they are written, and store the job that compares them."""
    settings = workspace.settings
    check_device(device)
    if instructions:
        find_counter(settings.measuring.counter, device)
    for name in frameworks:
        if name is not None and not name.isidentifier():
            raise TorchhoundError(f"A framework is a top-level module, such as oneflow, not {name!r}.")
    if not (suite or command):
        suite = default_suite(settings, project_folders((control, treatment), workspace))
    whole = Selection(suite="") if command else pack_suite(str(suite), settings.package)
    selection = whole.model_copy(update={"keyword": keywords_of(keyword), "tags": tuple(tags)})
    arms = _portable(arms[0], control, workspace), _portable(arms[1], treatment, workspace)
    beside = tuple(portable(each, workspace.cache) for each in requirements)
    requirements = [*requirements, *suite_requirements(selection)]  # a commit's libraries are built with it
    replaced = {package_of(each) for arm in arms for each in arm.requirements}
    requirements = [each for each in requirements if package_of(each) not in replaced]
    variant = settings.target_for(device).variant
    builds, under = resolve_together((control, treatment), workspace, variant, base, requirements)
    job = Job(
        run=run,
        role="compare",
        target=ON_DEMAND,
        date=dt.datetime.now(dt.UTC).date(),
        control=builds[0],
        treatment=builds[1],
        selection=selection,
        base=under.name if under else None,
        source=workspace.source,
        build_settings=workspace.build_settings,
        device=device,
        instructions=instructions,
        pair_all=pair_all,
        requirements=beside,
        frameworks=frameworks,
        arms=arms,
        threads=threads,
        command=command,
        measuring=settings.measuring.with_threads(threads),
        judging=settings.judging,
    )
    return save_job(workspace.store, job)


def _portable(arm: ArmOptions, build: str, workspace: Workspace) -> ArmOptions:
    if arm.requirements and build.strip().startswith("python:"):
        raise TorchhoundError(
            f"{build} is used as it is, so {arm.requirements[0]} cannot be installed in it."
        )
    requirements = tuple(portable(each, workspace.cache) for each in arm.requirements)
    return arm.model_copy(update={"requirements": requirements})


def judge_comparison(store: Store, job: Job, keep: bool = False) -> Comparison:
    """With `keep`, the verdicts also go into the store's table."""
    judged = judge_experiments(store, [job])
    if keep:
        store_verdicts(store, job, judged)
    check_any_ran(judged.verdicts)
    return comparison_of(job, judged)


def comparison_of(job: Job, judged: Judged) -> Comparison:
    verdicts, end = judged.verdicts, judged.end
    conditions = judged.conditions.get(verdicts[0].case) or judged.any_conditions
    if conditions is None:
        raise TorchhoundError(f"No samples of the experiment {job.id} can be read.")
    policy = job.judging.policy(tests=1)
    speeds = (speed(result, policy) for result in judged.results if not job.instructions)
    shown = tuple(each for each in speeds if each.checks or are_different(conditions.frameworks))
    warned = (f"{result.case.name}: {warning}." for result in judged.results for warning in warnings(result))
    comparison = Comparison(
        job, verdicts, conditions, shown, tuple(warned), tuple(each.case for each in judged.results)
    )
    if end is None:
        return comparison
    arms = (arm for each in judged.results for pair in each.pairs for arm in (pair.control, pair.treatment))
    unmeasured = tuple(case.name for case in end.unmeasured)
    has_run = any(arm.status == "ok" for arm in arms) or any(each.screening for each in judged.results)
    return replace(comparison, stopped=end.reason, unmeasured=unmeasured, has_run=has_run)
