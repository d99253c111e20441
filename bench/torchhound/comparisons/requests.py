"""The `compare` DAG's requests. One machine asks for a comparison, another builds, and a third measures."""

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.base.secrets import scrub
from torchhound.builds.requirements import portable
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import Comparison, judge_comparison, plan_comparison
from torchhound.measure.experiment import mirror_builds
from torchhound.records.jobs import Job, Selection
from torchhound.store import Store
from torchhound.store.records import create_record, read_record
from torchhound.suites.shipping import unpack_suite


class ComparisonRequest(Model):
    run: str
    control: str
    treatment: str
    """Both builds are as the user wrote them, and not yet resolved."""
    selection: Selection
    device: str = "cpu"
    requirements: tuple[str, ...] = ()
    target: str | None = None
    """The target whose own settings it uses, such as its package, index and recipe."""
    instructions: bool = False


def check_has_no_secret(build: str) -> None:
    if scrub(build) != build:
        raise TorchhoundError(
            f"{build} would be stored with its password or token. Leave that out. "
            "The login in the setting `repo` is used for that repository, and ~/.netrc for any other."
        )


def storable(request: ComparisonRequest) -> ComparisonRequest:
    """Make the request usable on another machine. Refuse it if it holds a secret."""
    for build in (request.control, request.treatment):
        check_has_no_secret(build)
    return request.model_copy(update={"requirements": tuple(map(portable, request.requirements))})


def save_request(store: Store, request: ComparisonRequest) -> str:
    """Store the request, and return its id."""
    request_id = digest(request.model_dump_json())
    create_record(store, _key(request_id, "request"), request)
    return request_id


def prepare(workspace: Workspace, request_id: str) -> None:
    """Fetch or compile the two builds, and store them with the job that compares them."""
    store = workspace.store
    if store.exists(_key(request_id, "job")):
        return
    request = read_record(store, _key(request_id, "request"), ComparisonRequest)
    workspace, selection = requested_workspace(workspace, request_id), request.selection
    is_stored = selection.source or selection.adapter
    job = plan_comparison(
        workspace,
        request.run,
        request.control,
        request.treatment,
        suite=str(unpack_suite(selection, workspace.cache).source) if is_stored else selection.suite,
        keyword=selection.keyword,
        tags=selection.tags,
        device=request.device,
        requirements=request.requirements,
        instructions=request.instructions,
    )
    mirror_builds(workspace, job.control, job.treatment)
    create_record(store, _key(request_id, "job"), job.model_copy(update={"selection": selection}))


def requested_workspace(workspace: Workspace, request_id: str) -> Workspace:
    """The workspace with the settings of the request's target."""
    target = read_record(workspace.store, _key(request_id, "request"), ComparisonRequest).target
    return workspace.only_target(target) if target else workspace


def requested_job(store: Store, request_id: str) -> Job:
    return read_record(store, _key(request_id, "job"), Job)


def requested_comparison(store: Store, request_id: str) -> Comparison:
    """It installs nothing and writes only to this store, so it is safe on a pull request's store."""
    return judge_comparison(store, requested_job(store, request_id), keep=True)


def _key(request_id: str, name: str) -> str:
    return f"requests/{request_id}/{name}.json"
