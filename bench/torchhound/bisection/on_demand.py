"""Bisections that someone asks for by naming two commits."""

import datetime as dt
import logging
from collections.abc import Sequence
from itertools import count

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.secrets import remember
from torchhound.bisection.state import BisectionRequest, Command, is_finished, key, save_request
from torchhound.builds.cache import Cache
from torchhound.builds.public_settings import build_settings
from torchhound.builds.requirements import portable
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.measure.counters import find_counter
from torchhound.measure.experiment import check_device
from torchhound.measure.thread_variables import callers_threads
from torchhound.records.build import Build
from torchhound.records.jobs import ON_DEMAND, Job, keywords_of
from torchhound.records.metrics import METRICS
from torchhound.records.results import Case
from torchhound.settings.model import Settings
from torchhound.suites.files import find_suite
from torchhound.suites.shipping import pack_suite

log = logging.getLogger(__name__)


def suite_workload(
    settings: Settings,
    suite: str | None,
    keyword: str | Sequence[str],
    device: str,
    requirements: Sequence[str],
    names: tuple[str, ...] | None = None,
    instructions: bool = False,
) -> Job:
    check_device(device)
    threads = callers_threads(settings.measuring)
    measuring = settings.measuring.with_threads(threads)
    if instructions:  # every round must use the same counter
        measuring = measuring.model_copy(update={"counter": find_counter(measuring.counter, device).kind})
    whole = pack_suite(suite or settings.suite, settings.package)
    return Job(
        run="",
        role="bisection",
        target=ON_DEMAND,
        date=dt.datetime.now(dt.UTC).date(),
        control=Build(name="good"),
        treatment=Build(name="bad"),
        selection=whole.model_copy(update={"keyword": keywords_of(keyword), "names": names}),
        build_settings=build_settings(settings),
        device=device,
        instructions=instructions,
        requirements=tuple(portable(each, Cache(settings.cache)) for each in requirements),
        threads=threads,
        measuring=measuring,
        judging=settings.judging,
    )


def command_workload(settings: Settings, run: str, build: str | None, higher_is_better: bool) -> Command:
    remember({"run": run, "build": build or ""})  # a command may print its own password
    floor, _ = settings.judging.policy(1).floor_and_tolerance(Case("command"), METRICS["latency"])
    return Command(run=run, build=build, higher_is_better=higher_is_better, floor=floor)


def open_between(
    workspace: Workspace,
    location: str,
    good: str,
    bad: str,
    workload: Job | Command,
    bases: Sequence[str] = (),
) -> str:
    """The id of the unfinished bisection with the same request, or else of a new one.

    An end that is a nightly's release commit stands for the commit on main that the nightly was cut from.
    """
    settings, repo = workspace.settings, workspace.repo(location)
    commits = repo.first_parents(repo.main_commit(good), repo.main_commit(bad))
    if len(commits) < 2:
        raise TorchhoundError(f"The good and the bad end are the same commit, {commits[0][:12]}.")
    variant = settings.target_for(workload.device if isinstance(workload, Job) else "cpu").variant
    request = BisectionRequest(
        workload=workload,
        limits=settings.bisecting,
        repo=repo.location,
        commits=tuple(commits),
        bases=tuple(resolve(base, workspace, variant) for base in bases),
    )
    selection = workload.selection if isinstance(workload, Job) else None
    suite = find_suite(selection.suite).read_bytes() if selection and not selection.adapter else b""
    asked = request.model_dump(mode="json", exclude={"workload": {"date"}})
    names = (f"{digest(asked, suite, dict(settings.recipe))}-{attempt}" for attempt in count(1))
    bisection_id = next(name for name in names if not is_finished(workspace.store, name))
    if workspace.store.exists(key(bisection_id, "request.json")):
        log.info("Resuming the bisection %s", bisection_id, extra={"keep": True})
    save_request(workspace.store, bisection_id, request)
    return bisection_id
