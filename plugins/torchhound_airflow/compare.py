"""The tasks of the `compare` DAG."""

import datetime as dt
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context, task

from torchhound.base.errors import InputError
from torchhound.base.names import COMPARE
from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order, is_trusted, request_of, store_of
from torchhound.settings.github import GitHub
from torchhound.settings.loading import load_settings
from torchhound.settings.model import Settings
from torchhound.store import Store, open_store
from torchhound_airflow.links import run_url
from torchhound_airflow.notices import github_token, log_report
from torchhound_airflow.reasons import logging_reason

if TYPE_CHECKING:
    from torchhound.comparisons.requests import ComparisonRequest
    from torchhound.notify.github.pull_requests import Status


def _form(context: Any) -> dict[str, Any]:
    """The run's parameters, without the spaces that come with pasted text. An empty field is false."""
    return {
        name: value.strip() if isinstance(value, str) else value for name, value in context["params"].items()
    }


def _target_and_device(settings: Settings, form: dict[str, Any]) -> tuple[str, str]:
    """Each of the two follows from the other if the form leaves it empty."""
    first = next(iter(settings.targets.values()))
    target = form["target"] or settings.target_on(form["device"] or first.device)
    return target, form["device"] or settings.target(target).device


def _github(form: dict[str, Any]) -> GitHub:
    settings = load_settings()
    return settings.of_target(_target_and_device(settings, form)[0]).github


def _set_status(context: Any, commit: str | None, status: "Status") -> None:
    from torchhound.notify.github.pull_requests import set_status

    form = _form(context)
    github, device = _github(form), _target_and_device(load_settings(), form)[1]
    if github.repo and commit:
        set_status(github, github_token(), commit, device, status, run_url(COMPARE, context["run_id"]))


def mark_unfinished(context: Any) -> None:
    """Called after a task's last try, so that neither the page nor a pull request's status stays pending."""
    from torchhound.comparisons.stored import note_run_failed
    from torchhound.notify.github.pull_requests import UNFINISHED

    try:
        if context["params"]["pull_request"]:
            _set_status(context, context["ti"].xcom_pull("plan", key="commit", map_indexes=-1), UNFINISHED)
    finally:
        note_run_failed(Workspace().store, context["run_id"])


def _start_page(store: Store, run_id: str, form: dict[str, Any]) -> None:
    from torchhound.comparisons.stored import ComparisonSummary, note_run_started

    number = form["pull_request"]
    summary = ComparisonSummary(
        run=run_id,
        time=dt.datetime.now(dt.UTC),
        control=form["control"],
        treatment=f"pull request #{number}" if number else form["treatment"],
        device=form["device"] or "",
        pull_request=number,
    )
    note_run_started(store, summary)


def _request(workspace: Workspace, run: str, form: dict[str, Any]) -> "ComparisonRequest":
    """What the form leaves empty is as in the target's nights."""
    from torchhound.comparisons.requests import ComparisonRequest
    from torchhound.suites.shipping import pack_suite

    name, device = _target_and_device(workspace.settings, form)
    settings, target = workspace.settings, workspace.settings.target(name)
    cases: dict[str, Any] = {"keyword": target.keyword, "tags": target.tags}
    if form["suite"] or form["keyword"]:
        cases = {"keyword": form["keyword"] or ""}
    requirements = [line.strip() for line in form["requirements"] or () if line.strip()]
    return ComparisonRequest(
        run=run,
        control=form["control"],
        treatment=form["treatment"],
        selection=pack_suite(form["suite"] or settings.suite, settings.package).model_copy(update=cases),
        device=device,
        requirements=tuple(requirements or target.requirements),
        target=name,
        instructions=target.instructions and device == "cpu",
    )


# A failure here is nearly always a mistake in the form, so a retry would only delay the message.
@task(retries=0)
@logging_reason()
def plan() -> list[Order]:
    from torchhound.cluster.trust import submit
    from torchhound.comparisons.mistakes import check_builds, check_keyword
    from torchhound.notify.github.pull_requests import PENDING, find_pull_request

    context, site = get_current_context(), Workspace()
    form = _form(context)
    _start_page(site.store, context["run_id"], form)
    target, number = _target_and_device(site.settings, form)[0], form["pull_request"]
    workspace, commit = site.only_target(target), (form["commit"] or "").lower()
    if number:
        token = github_token() if workspace.settings.github.repo else None
        repo, commit = find_pull_request(workspace, token, number, commit)
        form["treatment"] = f"git:{repo}@{commit}"  # pods get a hash, so nothing that is pushed later can run
        context["ti"].xcom_push("commit", commit)  # only a commit of the pull request may get a status
    elif commit:
        raise InputError("A commit needs its pull request. Write any other as git:REPO@REV.")
    request = _request(workspace, context["run_id"], form)
    check_keyword(workspace, request.selection)
    order = submit(site, request, number)
    if is_trusted(order):
        check_builds(workspace, request)
    if number:
        order["commit"] = commit
        _set_status(context, commit, PENDING)
    return [order]


@task
@logging_reason()
def plan_measuring(prepared: list[Order]) -> list[Order]:
    """Where the job will run on this machine, its mistakes are found here, without waiting for the device."""
    from torchhound.comparisons.mistakes import check_job
    from torchhound.comparisons.requests import requested_job

    workspace, request_id = Workspace(), request_of(prepared[0])
    settings = workspace.settings
    target, device = _target_and_device(settings, _form(get_current_context()))
    order: Order = {**prepared[0], "job": f"compare/{request_id}", "label": f"on {target}", "target": target}
    if settings.runner == "local":
        check_job(workspace.only_target(target), requested_job(workspace.store, request_id))
    elif device == "cpu" and settings.target(target).device != "cpu":
        order |= {"without_gpu": True, "label": f"on {target}, without a GPU"}
    return [order]


@task(trigger_rule="none_failed")
@logging_reason()
def report(prepared: list[Order]) -> None:
    from torchhound.comparisons.requests import requested_comparison
    from torchhound.comparisons.stored import save_run
    from torchhound.notify.github.comments import comment_on_pull_request
    from torchhound.notify.github.pull_requests import status_of
    from torchhound.report.comparison import comparison_report, report_document

    context, settings = get_current_context(), load_settings()
    store, github = open_store(store_of(prepared[0], settings)), _github(_form(context))
    comparison = requested_comparison(store, request_of(prepared[0]))
    order = prepared[0]
    save_run(Workspace().store, context["run_id"], comparison, not is_trusted(order), order.get("commit"))
    document = report_document(comparison_report(comparison))
    log_report(document)
    if github.repo and (number := context["params"]["pull_request"]):
        comment_on_pull_request(github, github_token(), number, document)
        _set_status(context, prepared[0].get("commit"), status_of(comparison))
