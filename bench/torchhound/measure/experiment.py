"""Runs an experiment: measures pairs until each case has a verdict, and stores each case as it finishes."""

import datetime as dt
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchhound.base.errors import InputError
from torchhound.base.ids import digest
from torchhound.base.stopping import OverdueError, StoppedError, allowing, defer_stops, seconds_left
from torchhound.builds.environments import Environment
from torchhound.builds.workspace import Workspace
from torchhound.judge.warnings import warnings
from torchhound.measure.arm import Workload
from torchhound.measure.commands import CommandRunner
from torchhound.measure.counters import counter_for
from torchhound.measure.instructions import InstructionRunner
from torchhound.measure.locking import locked_arms
from torchhound.measure.machine import machine_for
from torchhound.measure.pair_loop import measure_cases
from torchhound.measure.pairs import PairRunner
from torchhound.measure.shards import balance
from torchhound.measure.thread_variables import warn_of_threads, with_all_libraries
from torchhound.records.arms import ArmOptions
from torchhound.records.build import Build, InstallError
from torchhound.records.jobs import ON_DEMAND, Completion, Job
from torchhound.records.metrics import case_weight
from torchhound.records.results import Case, Frameworks, are_different
from torchhound.store import Store
from torchhound.store.experiments import EarlyEnd, complete_experiment, note_early_end, screened_cases
from torchhound.store.jobs import completion_key
from torchhound.store.samples import Conditions, has_result, write_result
from torchhound.store.screens import encode_screen, screen_key
from torchhound.store.uninstallable import note_uninstallable
from torchhound.suites.selecting import select
from torchhound.suites.shipping import SuiteFiles, unpack_suite

log = logging.getLogger(__name__)

# Only pairs can give a signal, so under a time limit the screen leaves them the rest.
_SCREEN_SHARE = 2 / 3

MOST_UNSCREENED = 500


def check_device(device: str) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"Unknown device {device!r}. Write cpu, cuda or cuda:N.")


@contextmanager
def open_runner(job: Job, workspace: Workspace) -> Iterator[tuple[PairRunner, Conditions]]:
    """Install the job's two builds, and yield a runner for them with the conditions that they run under."""
    check_device(job.device)
    workspace = workspace.for_target(job.target)
    warn_of_threads(job)
    suite = SuiteFiles(Path(os.devnull)) if job.command else unpack_suite(job.selection, workspace.cache)
    workload = Workload(suite, job.device, job.measuring)
    machine, counter = machine_for(job), counter_for(job)
    old, new = locked_arms(job, workspace)
    with (
        workspace.environments.open_both(old, new, job.requirements) as (control, treatment),
        _compile_cache(control, job.arms[0], workspace) as control_cache,
        _compile_cache(treatment, job.arms[1], workspace) as treatment_cache,
    ):
        conditions = Conditions(machine=machine, control=control.packages, treatment=treatment.packages)
        caches = control_cache, treatment_cache
        kind: Callable[..., PairRunner] = (
            partial(InstructionRunner, counter, job.run) if counter else PairRunner
        )
        if job.command:
            kind = partial(CommandRunner, job, workspace.settings.bisecting.command_timeout)
        control, treatment = (
            replace(environment, variables=with_all_libraries(arm.variables))
            for environment, arm in zip((control, treatment), job.arms, strict=True)
        )
        with closing(kind(control, treatment, workload, frameworks_of(job), caches)) as runner:
            yield runner, conditions


def _compile_cache(
    environment: Environment, arm: ArmOptions, workspace: Workspace
) -> AbstractContextManager[Path]:
    """The cache is evicted like the environment. A user's own may change, so it gets a temporary cache."""
    if not environment.managed:
        return workspace.cache.scratch()
    name = f"compiled-{digest(environment.python, environment.packages, *arm.assignments)}"
    return workspace.cache.entry("environments", name, lambda folder: None)


def frameworks_of(job: Job) -> Frameworks:
    """If the wheels are of different packages, each uses its own module, even if torch is installed too."""
    own = [
        next(iter(build.wheel.modules), None) if build.wheel else None
        for build in (job.control, job.treatment)
    ]
    control, treatment = own if are_different((own[0], own[1])) else (None, None)
    return job.frameworks[0] or control, job.frameworks[1] or treatment


def run_experiment(job: Job, workspace: Workspace) -> None:
    """Measure and store the job's cases, skipping those that are already stored.

    If the work is stopped inside `stoppable`, the experiment is finished with the pairs that it has.
    """
    store = workspace.store
    if store.exists(completion_key(job)):
        return
    with _recording_install_errors(store, job), open_runner(job, workspace) as (runner, conditions):
        selected = _select(runner.cases(), job)
        conditions = conditions.model_copy(update={"frameworks": runner.frameworks})
        tests = max(len(selected), 1) * case_weight(job.device) * job.comparisons
        cases = balance(selected, job.durations, job.shards)[job.shard]
        defer_stops()
        start, policy = time.monotonic(), job.policy(tests)
        done, unscreened = set[str](), set[str]()
        if len(selected) > MOST_UNSCREENED:
            done, unscreened = _screen(runner, cases, job, store, conditions)
        done |= {case.name for case in cases if case.name not in done and has_result(store, job, case.name)}
        try:
            for names in ({case.name for case in cases} - unscreened, unscreened):
                pending = [case for case in cases if case.name in names and case.name not in done]
                for result in measure_cases(runner, pending, _after(job, start), policy):
                    write_result(store, job, result, conditions)
                    done.add(result.case.name)
                    for warning in warnings(result):
                        log.warning("%s: %s.", result.case.name, warning)
        except StoppedError as stop:
            log.warning("%s Judging what was measured.", stop)
            unmeasured = tuple(case for case in cases if case.name not in done)
            note_early_end(
                store, job, EarlyEnd(reason=stop.reason, unmeasured=unmeasured, conditions=conditions)
            )
    stored = tuple(case.name for case in cases if case.name in done)
    finished = dt.datetime.now(dt.UTC) if job.target == ON_DEMAND else None
    complete_experiment(store, job, Completion(cases=stored, tests=tests, finished=finished))


def _after(job: Job, start: float) -> Job:
    """The job with what is left of its budget."""
    if job.budget_seconds is None:
        return job
    return job.model_copy(update={"budget_seconds": job.budget_seconds - (time.monotonic() - start)})


def _screen(
    runner: PairRunner, cases: list[Case], job: Job, store: Store, conditions: Conditions
) -> tuple[set[str], set[str]]:
    """The cases that passed the screen, now or in an earlier try, and those that it had no time for."""
    if job.pair_all or job.instructions or are_different(runner.frameworks):
        return set(), set()
    unseen: set[str] = set()
    if not store.exists(screen_key(job)):
        policy, watched = job.policy(tests=1), {each.case for each in job.watched}
        wanted = [
            case for case in cases if not (case.cold or case.name in watched or any(policy.gates(case)))
        ]
        passed, unseen = [], {case.name for case in wanted}
        # If the run was stopped, the pairs that follow notice that too.
        with suppress(OverdueError, StoppedError), allowing(_SCREEN_SHARE * seconds_left()):
            for result in runner.screen(wanted, unseen.discard):
                passed.append(result)
        store.create(screen_key(job), encode_screen(job, passed, conditions))
    return {result.case.name for result, _ in screened_cases(store, job)}, unseen


@contextmanager
def _recording_install_errors(store: Store, job: Job) -> Iterator[None]:
    try:
        yield
    except InstallError as error:
        if job.role not in ("compare", "bisection"):
            note_uninstallable(store, job, error.build, str(error))
        raise


def mirror_builds(workspace: Workspace, *builds: Build) -> None:
    """Put wheels in the store, for a job that another machine may run."""
    for build in builds:
        if build.wheel:
            workspace.wheels.mirror(build.wheel)


def _select(cases: list[Case], job: Job) -> list[Case]:
    drawn = sorted(select(cases, job.selection), key=lambda case: digest(job.date, case.name))
    return sorted(drawn[: job.selection.sample], key=lambda case: case.name)
