"""The tasks of the `compare` DAG."""

from airflow.sdk import get_current_context, task

from torchhound.builds.workspace import Workspace
from torchhound.cluster.orders import Order, store_of
from torchhound.settings.loading import load_settings
from torchhound.store import open_store
from torchhound_airflow.notices import github_token, log_report


def _request_id(orders: list[Order]) -> str:
    return orders[0]["job"].partition("/")[2]


# A failure here is nearly always a mistake in the form, so a retry would only delay the message.
@task(retries=0)
def plan() -> list[Order]:
    from torchhound.cluster.trust import submit
    from torchhound.comparisons.requests import ComparisonRequest, pull_request_build
    from torchhound.suites.shipping import pack_suite

    context, workspace = get_current_context(), Workspace()
    settings, form, number = workspace.settings, context["params"], context["params"]["pull_request"]
    request = ComparisonRequest(
        run=context["run_id"],
        control=form["control"],
        treatment=pull_request_build(settings, number) if number else form["treatment"],
        selection=pack_suite(form["suite"] or settings.suite, settings.package).model_copy(
            update={"keyword": form["keyword"] or ""}
        ),
        device=form["device"],
        requirements=form["requirements"] or (),
    )
    return [submit(workspace, request, number)]


@task
def plan_measuring(prepared: list[Order]) -> list[Order]:
    target = load_settings().target_on(get_current_context()["params"]["device"])
    job = f"compare/{_request_id(prepared)}"
    return [{**prepared[0], "job": job, "label": f"on {target}", "target": target}]


@task(trigger_rule="none_failed")
def report(prepared: list[Order]) -> None:
    from torchhound.comparisons.requests import requested_comparison
    from torchhound.notify.github.comments import comment_on_pull_request
    from torchhound.report.comparison import comparison_report, report_document

    settings = load_settings()
    store, github = open_store(store_of(prepared[0], settings)), settings.github
    document = report_document(comparison_report(requested_comparison(store, _request_id(prepared))))
    log_report(document)
    if github.repo and (number := get_current_context()["params"]["pull_request"]):
        comment_on_pull_request(github, github_token(), number, document)
