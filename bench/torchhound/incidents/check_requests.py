"""The check of a fix in the DAG `check_fix`. One machine asks for it, another builds, a third measures."""

from dataclasses import replace

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.builds.resolve import parse_night, pinned_requirement, split_git_build
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.requests import check_has_no_secret
from torchhound.incidents.checks import CheckBuilds, CheckPlan, judge_fix, measure_fix, resolve_builds
from torchhound.incidents.model import FixCheck, Incident, IncidentError
from torchhound.measure.experiment import mirror_builds
from torchhound.records.build import Build
from torchhound.store import Store
from torchhound.store.records import create_record, encode_record, read_record

BUILD_FORMS = (
    "git:REPO@REV, nightly:YYYY-MM-DD, nightly:latest, a pinned requirement such as torch==2.13.0, "
    "or a wheel's URL or absolute path"
)
_UNTRUSTED = "This fix ran isolated as untrusted code, which could have changed its own results."
_MOST_BYTES_PER_SIGNAL = 64 << 10


class _StoredPlan(Model):
    plan: CheckPlan
    is_isolated: bool


def validate_fix(build: str, base: str) -> None:
    """Refuse the mistakes that show without fetching anything. `base` may be empty."""
    if not build:
        raise IncidentError(f"Name the build to check: {BUILD_FORMS}.")
    for written in filter(None, (build, base)):
        _validate_name(written)
    if base and not build.startswith(("git:", "revert:")):
        raise IncidentError("A base is only for a fix that is written as git:REPO@REV. Leave it empty.")


def _validate_name(written: str) -> None:
    """The name must mean the same on another machine, which a bare branch or a relative path does not."""
    kind, _, rest = written.partition(":")
    try:
        check_has_no_secret(written)
        if kind == "nightly" and rest:
            if rest != "latest":
                parse_night(rest)
        elif kind in ("git", "revert") and rest:
            split_git_build(rest)
        elif not (written.startswith(("http://", "https://", "/")) or pinned_requirement(written)):
            raise TorchhoundError(f"Unknown build {written!r}. Write {BUILD_FORMS}.")
    except TorchhoundError as error:
        raise IncidentError(str(error)) from None


def save_plan(store: Store, plan: CheckPlan, is_isolated: bool) -> str:
    """Store the plan, and return its id."""
    request_id = digest(plan.job.run, plan.build, plan.base)
    create_record(store, _key(request_id, "check"), _StoredPlan(plan=plan, is_isolated=is_isolated))
    return request_id


def build_requested(workspace: Workspace, request_id: str) -> None:
    store = workspace.store
    if not store.exists(_key(request_id, "builds")):
        stored = read_record(store, _key(request_id, "check"), _StoredPlan)
        builds = resolve_builds(workspace, stored.plan, stored.is_isolated)
        mirror_builds(workspace, builds.good, builds.bad, builds.fix)
        create_record(store, _key(request_id, "builds"), builds)


def measure_requested(workspace: Workspace, request_id: str) -> None:
    measure_fix(workspace, *_read(workspace.store, request_id))


def judge_requested(
    store: Store, incident: Incident, request_id: str, trusted: Store | None = None
) -> FixCheck:
    return judge_fix(store, incident, *_read(store, request_id), trusted)


def as_untrusted(check: FixCheck, requested: str) -> FixCheck:
    """Prepare an isolated check for its incident. The fix can rewrite all that its separate store holds.

    So the check names the build that was `requested`, carries a warning, and is limited in size.
    """
    check = replace(check, build=Build(name=requested), warning=f"{_UNTRUSTED} {check.warning}".strip())
    if len(encode_record(check)) > _MOST_BYTES_PER_SIGNAL * (len(check.signals) + 1):
        raise IncidentError("The fix ran as untrusted code, and its results are too large to be recorded.")
    return check


def _read(store: Store, request_id: str) -> tuple[CheckPlan, CheckBuilds]:
    plan = read_record(store, _key(request_id, "check"), _StoredPlan).plan
    return plan, read_record(store, _key(request_id, "builds"), CheckBuilds)


def _key(request_id: str, name: str) -> str:
    return f"requests/{request_id}/{name}.json"
