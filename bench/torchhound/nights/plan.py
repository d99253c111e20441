"""A night's plan: its wheel, its control, and the experiments that compare them."""

import datetime as dt
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyarrow.compute import field

from torchhound.builds.requirements import portable
from torchhound.builds.resolve import resolve
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.judge.follow_ups import FollowUp, follow_ups
from torchhound.judge.self_check import unfit_nodes
from torchhound.judge.table import IS_CHECK, IS_NIGHT, distinct, to_rows, to_table, tuples
from torchhound.measure.jobs import Job, completion_key, save_job
from torchhound.models import Model
from torchhound.nights.history import WINDOW, recent
from torchhound.store import Store
from torchhound.store.incidents import read_incidents
from torchhound.store.objects import dated_keys, if_intact
from torchhound.store.records import agree_on, find_record, read_record
from torchhound.store.verdicts import read_verdicts
from torchhound.suites.shipping import pack_suite
from torchhound.workspace import Workspace

log = logging.getLogger(__name__)

# The budget of a comparison of a few cases, against that of the whole suite.
_FEW_CASES_WEIGHT = 0.25


class NoNightError(TorchhoundError):
    """There is nothing to compare on this night, and waiting will not change that."""


@dataclass(frozen=True)
class NightRun:
    """One run of one target's night."""

    target: str
    night: dt.date
    run: str

    @property
    def key(self) -> str:
        return f"nights/{self.target}/{self.night}/{digest(self.run)}.json"


class PlannedComparison(Model):
    control: dt.date
    shards: tuple[Job, ...]

    @property
    def is_scored(self) -> bool:
        """Whether it is the whole suite against the anchor. Accepted cases also meet anchors of their own."""
        return self.shards[0].role == "anchor" and self.shards[0].selection.names is None


class Plan(Model):
    control: dt.date
    comparisons: tuple[PlannedComparison, ...]

    @property
    def jobs(self) -> list[Job]:
        return [job for comparison in self.comparisons for job in comparison.shards]


def is_published(workspace: Workspace, target: str, night: dt.date, now: dt.datetime) -> bool:
    """Whether the night's wheel is there. False means not yet, and NoNightError means never."""
    settings = workspace.settings
    midnight = dt.datetime.combine(night, dt.time(), dt.UTC)
    may_wait = now <= midnight + dt.timedelta(hours=settings.nightly.wait_hours)
    try:
        nights = workspace.mirror(settings.targets[target].variant).nights()
    except TorchhoundError as outage:
        if not may_wait:
            raise
        log.warning("Waiting on. %s", outage)
        return False
    if night in nights:
        return True
    if later := [other for other in nights if other > night]:
        raise NoNightError(f"There is no wheel for {night}, and {later[0]} already has one.")
    if not may_wait:
        raise NoNightError(f"No wheel for {night} appeared within {settings.nightly.wait_hours:g} hours.")
    return False


def plan_night(workspace: Workspace, night_run: NightRun, backfill: bool = False) -> Plan:
    """Mirror the wheels and store the jobs. A backfill reads nothing of other nights."""
    plan = find_record(workspace.store, night_run.key, Plan) or agree_on(
        workspace.store, night_run.key, _plan(workspace, night_run, backfill)
    )
    for job in plan.jobs:
        save_job(workspace.store, job)
    workspace.environments.trim_cache()  # where pods do the installing, nothing else would
    return plan


def read_plan(store: Store, night_run: NightRun) -> Plan:
    return read_record(store, night_run.key, Plan)


def planned_targets(store: Store) -> list[str]:
    return store.folders("nights/")


def plan_keys(store: Store, target: str, first: dt.date, last: dt.date) -> list[tuple[str, dt.date]]:
    return dated_keys(store, f"nights/{target}/", first, last)


def _plan(workspace: Workspace, night_run: NightRun, backfill: bool) -> Plan:
    settings, night = workspace.settings, night_run.night
    target = settings.targets[night_run.target]
    suite = pack_suite(settings.suite).model_copy(update={"tags": target.tags})
    treatment = resolve(f"nightly:{night}", workspace, target.variant)
    control = max(
        (other for other in workspace.mirror(target.variant).nights() if other < night), default=None
    )
    if control is None:
        raise NoNightError(f"The wheel of {night} is the first one, so it has no control. It is mirrored.")
    past = to_table([]) if backfill else recent(workspace.store, night_run.target, night)
    extra = (
        [] if backfill else _feasible(workspace, night_run, _follow_ups(workspace, night_run, control, past))
    )
    durations = _durations(past) if target.shards > 1 else {}
    avoid = _nodes_to_avoid(workspace, night_run, past)
    wanted = [FollowUp("night", control, None), *extra]
    checks = [FollowUp("self_check", control, ())] if settings.nightly.self_check_cases else []
    weights = {each: 1 if each.cases is None else _FEW_CASES_WEIGHT for each in (*checks, *wanted)}

    def comparison(each: FollowUp) -> PlannedComparison:
        older = resolve(f"nightly:{each.control}", workspace, target.variant)
        is_check, shards = each.role == "self_check", target.shards if each.cases is None else 1
        job = Job(
            run=night_run.run,
            role=each.role,
            target=night_run.target,
            date=night,
            control=older,
            treatment=older if is_check else treatment,
            selection=suite.model_copy(
                update={"sample": settings.nightly.self_check_cases} if is_check else {"names": each.cases}
            ),
            device=target.device,
            requirements=tuple(map(portable, target.requirements)),
            shards=shards,
            durations=durations if shards > 1 else {},
            avoid=avoid,
            comparisons=1 if is_check else len(wanted),
            budget_seconds=settings.nightly.budget_minutes
            * 60
            * weights[each]
            / sum(weights.values())
            / shards,
            measuring=settings.measuring,
            judging=settings.judging,
        )
        jobs = tuple(job.model_copy(update={"shard": shard}) for shard in range(shards))
        return PlannedComparison(control=each.control, shards=jobs)

    return Plan(control=control, comparisons=tuple(map(comparison, weights)))


def _durations(past: pa.Table) -> dict[str, float]:
    """The seconds that each case took when it was last measured."""
    timed = past.filter(IS_NIGHT & (field("seconds") > 0))
    newest = timed.group_by("case", use_threads=False).aggregate([("seconds", "last")])
    return dict(tuples(newest, "case", "seconds_last"))


def _nodes_to_avoid(workspace: Workspace, night_run: NightRun, past: pa.Table) -> tuple[str, ...]:
    """Tonight's rows are those of the run that this one takes again. One node always remains."""
    target, night = night_run.target, night_run.night
    tonight = read_verdicts(workspace.store, target, night, night, IS_CHECK)
    unfit = unfit_nodes([*to_rows(past, IS_CHECK), *tonight], night)
    return tuple(unfit[: workspace.settings.targets[target].nodes - 1])


def _follow_ups(
    workspace: Workspace, night_run: NightRun, control: dt.date, past: pa.Table
) -> list[FollowUp]:
    settings, store = workspace.settings, workspace.store
    anchor, measured = None, distinct(past, "night", "role")
    if _anchor_is_due(night_run.night, settings.nightly.anchor_weekday, measured):
        anchor = settings.nightly.anchor or min(
            workspace.mirror(settings.targets[night_run.target].variant).mirrored()
        )
    found = follow_ups(control, past, read_incidents(store, night_run.target), anchor)
    if any(role == "night" for _, role in measured):
        return found
    # No night has been judged yet, so no case has a last good build but the first one that was planned.
    first = _first_control(store, night_run)
    return [*found, FollowUp("follow_up", first, None)] if first and first < control else found


def _feasible(workspace: Workspace, night_run: NightRun, wanted: list[FollowUp]) -> list[FollowUp]:
    """What is left out stays due, so without this one bad old wheel would fail every night from then on."""
    mirror = workspace.mirror(workspace.settings.targets[night_run.target].variant)
    left_out = dict.fromkeys(_failed_controls(workspace.store, night_run), "Its job failed last night.")
    for control in {each.control for each in wanted} - left_out.keys():
        try:
            mirror.build(control)
        except TorchhoundError as error:
            left_out[control] = str(error)
    for each in wanted:
        if reason := left_out.get(each.control):
            log.warning("Leaving out the %s against nightly:%s. %s", each.role, each.control, reason)
    return [each for each in wanted if each.control not in left_out]


def _failed_controls(store: Store, night_run: NightRun) -> set[dt.date]:
    """The older builds that the last plan could not measure, though it could measure its own control."""
    night = night_run.night
    keys = plan_keys(store, night_run.target, night - WINDOW, night - dt.timedelta(days=1))
    if (plan := _first_intact(store, reversed(keys))) is None:
        return set()
    failed = {
        each.control
        for each in plan.comparisons
        if not all(store.exists(completion_key(job)) for job in each.shards)
    }
    return set() if plan.control in failed else failed


def _anchor_is_due(night: dt.date, weekday: int, measured: set[tuple[dt.date, str]]) -> bool:
    """On its weekday, or on the first night since then that runs."""
    due = night - dt.timedelta(days=(night.isoweekday() - weekday) % 7)
    started_before = any(other < due for other, _ in measured)
    done = any(other >= due and role == "anchor" for other, role in measured)
    return night == due or (started_before and not done)


def _first_control(store: Store, night_run: NightRun) -> dt.date | None:
    plan = _first_intact(store, plan_keys(store, night_run.target, night_run.night - WINDOW, dt.date.max))
    return plan.control if plan else None


def _first_intact(store: Store, keys: Iterable[tuple[str, dt.date]]) -> Plan | None:
    return next(filter(None, (if_intact(partial(read_record, store, key, Plan)) for key, _ in keys)), None)
