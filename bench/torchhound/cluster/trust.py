"""Decides whether code that a form names may run in a pod that can write to the trusted store.

It may only if the installation's own settings would run that code anyway. Other code runs isolated.
"""

import logging
import secrets

from torchhound.base.errors import InputError, TorchhoundError
from torchhound.base.wording import counted
from torchhound.builds.branch import Branch
from torchhound.builds.commits import public_location
from torchhound.builds.recipes import package_of
from torchhound.builds.requirements import portable
from torchhound.builds.resolve import parse_night, pinned_requirement, split_git_build
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order, is_trusted, store_of
from torchhound.comparisons.requests import ComparisonRequest, save_request, storable
from torchhound.incidents.check_requests import save_plan
from torchhound.incidents.checks import CheckPlan
from torchhound.measure.experiment import check_device
from torchhound.measure.gpu import find_gpu
from torchhound.settings.model import Settings
from torchhound.store import open_store
from torchhound.suites.files import suite_reference
from torchhound.suites.shipping import check_shippable

log = logging.getLogger(__name__)


class _UntrustedError(TorchhoundError):
    """The request names code that the settings would not run."""


def submit(workspace: Workspace, request: ComparisonRequest, pull_request: int | None) -> Order:
    """Store the request where its code may run, and return the order that prepares its builds."""
    target = request.target or workspace.settings.target_on(request.device)
    workspace = workspace.for_target(target)
    settings = workspace.settings
    _check_has_device(settings, target, request.device)
    request = storable(request).model_copy(update={"target": target})
    if settings.runner == "kubernetes":
        builds = {
            arm: _for_a_pod(getattr(request, arm), workspace, target) for arm in ("control", "treatment")
        }
        request = request.model_copy(update=builds)
    order = Order(job="", label="both builds", target=None, pull_request=pull_request)
    if pull_request:
        order["isolated"] = _private_folder(f"pull-{pull_request}")
    elif settings.runner == "kubernetes":
        try:
            request = _trusted_request(request, workspace)
        except _UntrustedError as reason:
            order["isolated"] = _isolate(settings, reason, "compare")
    if settings.runner == "kubernetes":
        check_shippable(request.selection)
    order["job"] = f"prepare/{save_request(open_store(store_of(order, settings)), request)}"
    return order


def submit_check(workspace: Workspace, plan: CheckPlan) -> Order:
    """The same for the check of a fix. The incident's own suite and requirements are trusted."""
    workspace = workspace.for_target(plan.target)
    settings, order = workspace.settings, Order(job="", label="the fix", target=None)
    if settings.runner == "kubernetes":
        check_shippable(plan.job.selection)
        base, is_known = plan.base, plan.base in (plan.job.control.name, plan.job.treatment.name)
        base = _for_a_pod(base, workspace, plan.target) if base and not is_known else base
        plan = plan.model_copy(update={"build": _for_a_pod(plan.build, workspace, plan.target), "base": base})
        try:
            base = base and _trusted_build(base, workspace)
            plan = plan.model_copy(update={"build": _trusted_build(plan.build, workspace), "base": base})
        except _UntrustedError as reason:
            order["isolated"] = _isolate(settings, reason, "check")
    order["job"] = f"fix/{save_plan(open_store(store_of(order, settings)), plan, not is_trusted(order))}"
    return order


def _isolate(settings: Settings, reason: _UntrustedError, label: str) -> str:
    """The name of a separate store for untrusted code."""
    if not settings.kubernetes.pull_requests.store:
        advice = "It must run isolated, like a pull request. Set kubernetes.pull_requests.store."
        raise TorchhoundError(f"{reason} {advice}") from None
    log.info("%s It runs isolated, as a pull request does.", reason)
    return _private_folder(label)


def _private_folder(label: str) -> str:
    """All isolated pods have the same credentials, so what keeps a run's folder from others is its name.

    Nobody can guess it, and docker/policies/pull-request.json lets a pod list only a folder that it names.
    """
    return f"{label}.run-{secrets.token_hex(16)}"


def _check_has_device(settings: Settings, name: str, device: str) -> None:
    """Otherwise the mistake would show only after hours of compiling."""
    check_device(device)
    if settings.runner == "local":
        find_gpu(device)
    elif device not in ("cpu", settings.target(name).device):
        gpus = settings.target(name).gpus
        if int(device.partition(":")[2] or 0) >= gpus:
            raise InputError(
                f"Cannot measure on {device}: a pod of the target {name} gets {counted(gpus, 'GPU')}."
            )


def _for_a_pod(written: str, workspace: Workspace, target: str) -> str:
    """A pod does not know which commit a branch had on a date, so such a nightly is named by its commit."""
    kind, _, date = written.strip().partition(":")
    nightlies = workspace.nightlies(workspace.settings.target(target).variant)
    if kind != "nightly" or not isinstance(nightlies, Branch):
        return written
    commit = nightlies.days.record(nightlies.latest() if date == "latest" else parse_night(date))
    return f"git:{nightlies.days.repo.location}@{commit}"


def _trusted_request(request: ComparisonRequest, workspace: Workspace) -> ComparisonRequest:
    """The request with its commits as hashes, so that the pod builds the very commits that were checked."""
    settings, suite = workspace.settings, request.selection.suite
    is_built_in = "/" not in suite  # any other suite is an absolute path
    if not is_built_in and suite != suite_reference(settings.suite):
        raise _UntrustedError(f"The suite {suite} is neither built in nor the one in the settings.")
    configured = {portable(each) for target in settings.targets.values() for each in target.requirements}
    for requirement in request.requirements:
        if requirement not in configured:
            raise _UntrustedError(f"{requirement} is not among the requirements of a target.")
    builds = {
        arm: _trusted_build(getattr(request, arm).strip(), workspace) for arm in ("control", "treatment")
    }
    return request.model_copy(update=builds)


def _trusted_build(written: str, workspace: Workspace) -> str:
    package = workspace.settings.package
    kind, _, rest = written.partition(":")
    if kind == "git":
        return _trusted_commit(*split_git_build(rest), workspace)
    # `===` takes any text, so a requirement can double as a path: `torch===a/../other.zip`.
    release = None if "/" in written or written.endswith(".whl") else pinned_requirement(written)
    if kind == "nightly" or (release and package_of(release.name) == package_of(package)):
        return written
    raise _UntrustedError(f"{written} is not a nightly, a release of {package} or a commit of `repo`.")


def _trusted_commit(location: str, revision: str, workspace: Workspace) -> str:
    setting = workspace.settings.repo
    if setting is None or _repository(location) != _repository(setting):
        raise _UntrustedError(f"{location} is not the repository in the setting `repo`.")
    repo = workspace.repo(setting)
    if (commit := repo.resolve_published(revision)) is None:
        raise _UntrustedError(f"{revision} is on no branch or tag of {repo.location}.")
    return f"git:{repo.location}@{commit}"


def _repository(location: str) -> str:
    return public_location(location).rstrip("/").removesuffix(".git")
