"""A night's plan: its wheel, its control, and the experiments that compare them."""

import datetime as dt
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.compute import field

from torchhound.base.errors import TorchhoundError
from torchhound.base.models import Model
from torchhound.builds.branch import Branch
from torchhound.builds.commits import HistoryError
from torchhound.builds.workspace import Workspace
from torchhound.incidents.follow_ups import FollowUp, follow_ups
from torchhound.incidents.records import read_incidents
from torchhound.incidents.rotation import rotation
from torchhound.judge.self_check import unfit_nodes
from torchhound.judge.table import IS_CHECK, IS_NIGHT, distinct, to_rows, to_table, tuples
from torchhound.measure.counters import find_counter
from torchhound.nights.controls import Nightlies, failed_on_import, record_anchor, recorded_anchor
from torchhound.nights.history import recent
from torchhound.nights.problems import (
    STALE_ADVICE,
    STALE_DAYS,
    ProblemKind,
    clear_problem,
    current_problem,
    problem_keys,
    read_problem,
    record_problem,
)
from torchhound.nights.runs import NightRun
from torchhound.nights.spreads import learned_spreads
from torchhound.records.jobs import Job, Role
from torchhound.records.metrics import WatchedSeries
from torchhound.settings.model import Settings
from torchhound.store import Store
from torchhound.store.jobs import save_job
from torchhound.store.objects import dated_keys
from torchhound.store.records import agree_on, find_record, intact_record, read_record
from torchhound.store.verdicts import WINDOW, judged_targets, read_verdicts

log = logging.getLogger(__name__)

# The time budget of a comparison of a few cases, as a fraction of that for the whole suite.
_FEW_CASES_WEIGHT = 0.25


class NoNightError(TorchhoundError):
    """There is nothing to compare on this night, and waiting will not change that."""


class NoCommitError(NoNightError):
    """The branch has not moved, and no case needs a follow-up. This is a success."""


class PlannedComparison(Model):
    control: dt.date
    shards: tuple[Job, ...]

    @property
    def role(self) -> Role:
        return self.shards[0].role

    @property
    def is_scored(self) -> bool:
        """Whether it compares the whole suite with the anchor, and not accepted cases with their baseline."""
        return self.role == "anchor" and self.shards[0].selection.names is None


class Plan(Model):
    control: dt.date
    comparisons: tuple[PlannedComparison, ...]
    is_backfill: bool = False
    gaps: tuple[str, ...] = ()
    """One sentence for each older wheel that the night needed and cannot use."""
    run_number: int = 0
    """1 for the first run that was planned for this night, 2 for the second. 0 if it is not known."""

    @property
    def jobs(self) -> list[Job]:
        return [job for comparison in self.comparisons for job in comparison.shards]

    @property
    def has_new_build(self) -> bool:
        """False if the branch got no commit, so that the night compares only with older builds."""
        return any(each.role == "night" for each in self.comparisons)


@dataclass(frozen=True)
class _Wanted:
    role: Role
    control: dt.date
    cases: tuple[str, ...] | None = None
    """None for the whole suite."""
    watched: tuple[WatchedSeries, ...] = ()


def last_moment_for_wheel(settings: Settings, night: dt.date) -> dt.datetime:
    return dt.datetime.combine(night, dt.time(), dt.UTC) + dt.timedelta(hours=settings.nightly.wait_hours)


def is_published(workspace: Workspace, run: NightRun, now: dt.datetime) -> bool:
    """Whether the night's wheel is published. Raises NoNightError if there is no point in waiting."""
    settings, store, night = workspace.settings, workspace.store, run.night
    may_wait = now <= last_moment_for_wheel(settings, night)
    source = workspace.for_target(run.target).nightlies(settings.target(run.target).variant)
    try:
        nights = source.nights()
        if isinstance(source, Branch) and night in nights:
            source.days.record(night)
    except HistoryError as error:  # waiting will not make the branch's name right
        record_problem(store, run, "failed", str(error))
        raise
    except TorchhoundError as outage:
        record_problem(store, run, "outage", str(outage))
        if not may_wait:
            raise
        log.warning("Still waiting for the wheel. %s", outage)
        return False
    if isinstance(source, Branch) and night < nights[0]:
        raise _no_night(store, run, "no_wheel", f"The branch {source.name} starts on {nights[0]}.")
    if night not in nights and (later := [other for other in nights if other > night]):
        raise _no_night(
            store, run, "no_wheel", f"There is no wheel for {night}, and {later[0]} already has one."
        )
    if night not in nights and not may_wait:
        reason = f"No wheel for {night} appeared within {settings.nightly.wait_hours:g} hours."
        if nights and (night - nights[-1]).days > STALE_DAYS:
            reason += f" The newest is that of {nights[-1]}. {STALE_ADVICE}"
        raise _no_night(store, run, "no_wheel", reason)
    if (problem := read_problem(store, run)) and problem.kind != "failed":
        clear_problem(store, run)
    return night in nights


def plan_night(workspace: Workspace, run: NightRun) -> Plan:
    """Mirror the wheels and store the jobs. A backfill reads nothing of other nights."""
    store = workspace.store
    plan = find_record(store, run.key, Plan) or agree_on(store, run.key, _plan(workspace, run))
    for job in plan.jobs:
        save_job(store, job)
    clear_problem(store, run)
    workspace.environments.trim_cache()  # with pods, no other step trims this machine's cache
    return plan


def needed_nights(workspace: Workspace, run: NightRun, nightlies: Nightlies) -> Iterator[Iterable[dt.date]]:
    """For each build that the plan will need: its night, and then the nights that may replace it."""
    older, past = _older(nightlies, run.night), _past(workspace, run)
    if older:
        yield _controls(nightlies, older, past)
    yield [run.night]
    if older and not run.is_backfill:
        for each in {
            (each.role, each.control) for each in _follow_ups(workspace, run, nightlies, older[0], past)
        }:
            yield _with_replacements(*each, older[0], older)
        incidents = read_incidents(workspace.store, run.target)
        yield from ([each.night] for each in incidents if each.state == "open")  # to bisect them


def read_plan(store: Store, run: NightRun) -> Plan:
    return read_record(store, run.key, Plan)


def stored_targets(store: Store) -> list[str]:
    return sorted({*store.folders("nights/"), *judged_targets(store)})


def plan_keys(store: Store, target: str, first: dt.date, last: dt.date) -> list[tuple[str, dt.date]]:
    return dated_keys(store, f"nights/{target}/", first, last)


def intact_plans(store: Store, target: str, first: dt.date, last: dt.date) -> Iterator[tuple[dt.date, Plan]]:
    for key, night in plan_keys(store, target, first, last):
        if plan := intact_record(store, key, Plan):
            yield night, plan


def _no_night(store: Store, run: NightRun, kind: ProblemKind, reason: str) -> NoNightError:
    record_problem(store, run, kind, reason)
    return NoCommitError(reason) if kind == "no_commit" else NoNightError(reason)


def _older(nightlies: Nightlies, night: dt.date) -> list[dt.date]:
    return [other for other in reversed(nightlies.source.nights()) if other < night]


def _past(workspace: Workspace, run: NightRun) -> pa.Table:
    return to_table([]) if run.is_backfill else recent(workspace.store, run.target, run.night)


def _controls(nightlies: Nightlies, older: Sequence[dt.date], past: pa.Table) -> Iterator[dt.date]:
    unimportable = set(map(nightlies.source.identity, failed_on_import(past)))
    return (each for each in older if nightlies.source.identity(each) not in unimportable)


def _plan(workspace: Workspace, run: NightRun) -> Plan:
    settings, night = workspace.settings, run.night
    target = settings.target(run.target)
    if target.instructions and settings.runner == "local":
        find_counter(settings.measuring.counter)  # before any wheel is fetched
    nightlies = Nightlies(workspace, run)
    nightlies.build(night)  # the first wheel is mirrored too, as the next night's control
    if not (older := _older(nightlies, night)):
        reason = f"The wheel of {night} is the first one, so it has no control. It is mirrored."
        raise _no_night(workspace.store, run, "first", reason)
    past = _past(workspace, run)
    if (control := nightlies.first_usable(_controls(nightlies, older, past))) is None:
        reason = next(iter(nightlies.unusable.values()), "")
        raise TorchhoundError(f"No wheel before {night} can serve as its control. {reason}".strip())
    nightlies.unusable.clear()  # an older control leaves nothing unchecked, so this needs no note
    extra = () if run.is_backfill else _follow_ups(workspace, run, nightlies, control, past)
    own = [] if nightlies.is_same(control, night) else [_Wanted("night", control)]
    wanted = [*own, *_comparisons(control, extra, nightlies, older)]
    gaps = tuple(f"Cannot compare with nightly:{each}. {why}" for each, why in nightlies.unusable.items())
    if not wanted:
        reason = f"The branch {target.branch} is still at {nightlies.build(night).commit!s:.12}."
        raise TorchhoundError(gaps[0]) if gaps else _no_night(workspace.store, run, "no_commit", reason)
    durations = _durations(past) if target.shards > 1 else {}
    spreads = learned_spreads(past, settings.judging.policy(tests=1))
    avoid = _nodes_to_avoid(workspace, run, past)
    checks = [_Wanted("self_check", control, ())] if settings.nightly.self_check_cases else []
    weights = {each: 1 if each.cases is None else _FEW_CASES_WEIGHT for each in (*checks, *wanted)}
    seconds_per_weight = settings.nightly.budget_minutes * 60 / sum(weights.values())

    def comparison(each: _Wanted) -> PlannedComparison:
        is_check, shards = each.role == "self_check", target.shards if each.cases is None else 1
        cases = {"sample": settings.nightly.self_check_cases} if is_check else {"names": each.cases}
        job = nightlies.job(
            each.role,
            each.control,
            nightlies.suite.model_copy(update=cases),
            shards=shards,
            durations=durations if shards > 1 else {},
            avoid=avoid,
            comparisons=1 if is_check else len(wanted),
            budget_seconds=seconds_per_weight * weights[each] / shards,
            watched=each.watched,
            spreads={case: spreads[case] for case in each.cases or spreads if case in spreads},
        )
        jobs = tuple(job.model_copy(update={"shard": shard}) for shard in range(shards))
        return PlannedComparison(control=each.control, shards=jobs)

    return Plan(
        control=control,
        comparisons=tuple(map(comparison, weights)),
        is_backfill=run.is_backfill,
        gaps=gaps,
        run_number=len(plan_keys(workspace.store, run.target, night, night)) + 1,
    )


def _comparisons(
    control: dt.date, extra: Iterable[FollowUp], nightlies: Nightlies, older: Sequence[dt.date]
) -> list[_Wanted]:
    """One comparison for each role and older build. `older` is newest first."""
    groups: dict[tuple[Role, dt.date], list[FollowUp]] = defaultdict(list)
    for each in extra:
        is_needed = each.control <= control and (each.watch or not nightlies.is_same(each.control, control))
        choices = _with_replacements(each.role, each.control, control, older)
        if is_needed and (usable := nightlies.first_usable(choices)):
            groups[each.role, usable].append(each)
    wanted = []
    for (role, night), group in sorted(groups.items(), key=lambda item: (item[0][0] == "anchor", item[0])):
        cases = {each.case for each in group}
        watched = tuple(dict.fromkeys(each.watch for each in group if each.watch))
        wanted.append(
            _Wanted(role, night, None if None in cases else tuple(sorted(map(str, cases))), watched)
        )
    return wanted


def _with_replacements(
    role: Role, wanted: dt.date, control: dt.date, older: Sequence[dt.date]
) -> Iterator[dt.date]:
    yield wanted
    if role == "anchor":  # no older wheel is kept, so a later one replaces it
        yield from (night for night in reversed(older) if wanted < night < control)
    else:
        yield from (night for night in older if night < wanted)


def _durations(past: pa.Table) -> dict[str, float]:
    """The seconds that each case took when it was last measured."""
    timed = past.filter(IS_NIGHT & (field("seconds") > 0))
    newest = timed.group_by("case", use_threads=False).aggregate([("seconds", "last")])
    return dict(tuples(newest, "case", "seconds_last"))


def _nodes_to_avoid(workspace: Workspace, run: NightRun, past: pa.Table) -> tuple[str, ...]:
    """The nodes that failed self-checks, also in tonight's earlier runs. One node is always left."""
    tonight = read_verdicts(workspace.store, run.target, run.night, run.night, IS_CHECK)
    unfit = unfit_nodes([*to_rows(past, IS_CHECK), *tonight], run.night)
    return tuple(unfit[: workspace.settings.targets[run.target].nodes - 1])


def _follow_ups(
    workspace: Workspace, run: NightRun, nightlies: Nightlies, control: dt.date, past: pa.Table
) -> Iterable[FollowUp]:
    settings, store, older = workspace.settings, workspace.store, _older(nightlies, run.night)
    anchor = recorded_anchor(store, settings, run.target) or record_anchor(
        store, run.target, min(_first_control(store, run.target, dt.date.min, older) or control, control)
    )
    is_due = _anchor_is_due(run.night, settings.nightly.anchor_weekday, distinct(past, "night", "role"))
    first = _first_control(store, run.target, run.night - WINDOW, older)
    incidents = read_incidents(store, run.target)
    share = rotation(run.night, past, incidents, settings.nightly.rotation_nights)
    return (
        *follow_ups(run.night, past, incidents, first, anchor if is_due else None, nightlies.source.identity),
        *(each for each in share if not nightlies.is_same(each.control, run.night)),
    )


def _anchor_is_due(night: dt.date, weekday: int, measured: set[tuple[dt.date, str]]) -> bool:
    """The anchor is due on its weekday, and on each later night until it has been measured."""
    due = night - dt.timedelta(days=(night.isoweekday() - weekday) % 7)
    started_before = any(other < due for other, _ in measured)
    done = any(other >= due and role == "anchor" for other, role in measured)
    return night == due or (started_before and not done)


def _first_control(store: Store, target: str, since: dt.date, older: Sequence[dt.date]) -> dt.date | None:
    """The control of the first night that was started, even if it failed. `older` is newest first."""
    planned, plan = next(intact_plans(store, target, since, dt.date.max), (dt.date.max, None))
    controls = [plan.control if plan else None]
    for key, night in problem_keys(store, target, since, planned):
        if (problem := current_problem(store, [key])) and problem.kind != "no_wheel":
            controls.append(next((each for each in older if each < night), night if night in older else None))
            break
    return min(filter(None, controls), default=None)
