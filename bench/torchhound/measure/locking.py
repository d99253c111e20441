"""Pins the dependencies of a comparison's builds. The pins are stored, so shards and retries share them."""

import sysconfig
from functools import partial

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.builds.companions import with_companions
from torchhound.builds.workspace import Workspace
from torchhound.records.build import Build, Pin
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.objects import if_intact
from torchhound.store.records import agree_on, find_record
from torchhound.suites.shipping import suite_requirements


class Lock(Model):
    control: tuple[Pin, ...] | None
    treatment: tuple[Pin, ...] | None


def requirements_of(job: Job, build: Build) -> list[str]:
    """The packages that the job and its suite need installed with a build."""
    return with_companions(build, job.requirements, suite_requirements(job.selection))


def locked_arms(job: Job, workspace: Workspace) -> tuple[Build, Build]:
    """The treatment gets the versions that a user would get today. The control gets the same if it can."""
    arms = job.control, job.treatment
    if all(build.pins is not None or build.wheel is None for build in arms):
        return arms
    if (lock := stored_lock(workspace.store, job)) is None:
        locks = workspace.environments.locks
        treatment = locks.lock(job.treatment, requirements_of(job, job.treatment)).pins
        if job.control == job.treatment:
            control = treatment
        else:
            control = locks.lock(job.control, requirements_of(job, job.control), treatment or ()).pins
        lock = Lock(control=control, treatment=treatment)
        if control or treatment:
            lock = agree_on(workspace.store, _key(job), lock)
    return (
        job.control.model_copy(update={"pins": lock.control}),
        job.treatment.model_copy(update={"pins": lock.treatment}),
    )


def stored_lock(store: Store, job: Job) -> Lock | None:
    return if_intact(partial(find_record, store, _key(job), Lock))


def _key(job: Job) -> str:
    builds = job.control.id, job.treatment.id
    python = sysconfig.get_config_var("SOABI")
    return f"experiments/locks/{digest(job.run, job.target, job.date, builds, job.requirements, python)}.json"
