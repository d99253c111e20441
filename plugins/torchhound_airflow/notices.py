"""Telling people: through Airflow's notifiers, and on GitHub. Nothing is sent unless it is set up."""

import datetime as dt
import html
import os
import pkgutil
from contextlib import suppress
from typing import Any

from airflow.sdk import Connection, task
from airflow.sdk.definitions.callback import SyncCallback
from airflow.sdk.definitions.deadline import DeadlineAlert, DeadlineReference
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.programs import without_passwords
from torchhound.settings import Settings, load_settings
from torchhound_airflow.logs import as_text

GITHUB_CONNECTION = "torchhound_github"


def tell(subject: str, body: str, url: str = "") -> None:
    """One notifier's failure does not keep the news from the others."""
    text = f"{body.rstrip()}\n{url}".rstrip()
    # Escaped like this, a case's name is text in Slack's markup and in HTML alike.
    values = {"subject": subject, "body": html.escape(text, quote=False), "plain_body": text}
    failures = []
    for each in load_settings().notices.notifiers:
        try:
            pkgutil.resolve_name(each.notifier)(**each.arguments)({"torchhound": values})
        except Exception as error:
            failures.append(f"{each.notifier} failed: {error}")
    if failures:
        raise TorchhoundError(" ".join(failures))


def github_token() -> str | None:
    token = os.environ.get("GITHUB_TOKEN")
    with suppress(AirflowNotFoundException):
        token = Connection.get(GITHUB_CONNECTION).password
    if token:
        mask_secret(token)
    return token


def has_audience(settings: Settings) -> bool:
    return bool(settings.notices.notifiers or settings.github.repo)


def publish_news(target: str) -> None:
    from torchhound.github.issues import sync_issues
    from torchhound.nights.news import mark_told, untold
    from torchhound.workspace import Workspace
    from torchhound_airflow.links import airflow_url, page_url

    workspace = Workspace()
    try:
        if workspace.settings.notices.notifiers:
            for news in untold(workspace.store, target, dt.datetime.now(dt.UTC).date()):
                tell(news.subject, as_text(news.body), page_url(news.path))
                mark_told(workspace.store, news.name)
    finally:
        if workspace.settings.github.repo:
            sync_issues(workspace, github_token(), airflow_url())


publish = task(task_id="publish")(publish_news)


@task
def send_digest() -> None:
    from torchhound.pages.overview import digest_text
    from torchhound.pages.paths import OVERVIEW
    from torchhound.workspace import Workspace
    from torchhound_airflow.links import page_url

    today = dt.datetime.now(dt.UTC).date()
    tell(f"torchhound on {today}", digest_text(Workspace(), today), page_url(OVERVIEW))


def tell_of_failure(context: Any) -> None:
    """Called after a task's last try. Of a target's shards, only the first to fail is reported."""
    from torchhound.nights.news import mark_told
    from torchhound.workspace import Workspace

    instance = context["ti"]
    name = f"failure-{digest(instance.dag_id, instance.run_id, instance.task_id, instance.try_number)}"
    with suppress(TorchhoundError):  # the store may be what failed
        if not mark_told(Workspace().store, name):
            return
    cause = without_passwords(str(context.get("exception") or "It was ended from outside."))
    body = f"{instance.task_id} failed in the run {instance.run_id}. {cause}"
    tell(f"A run of {instance.dag_id} failed", body, getattr(instance, "log_url", ""))


def tell_of_lateness(context: Any) -> None:
    run = context["dag_run"]
    is_backfill = run["run_type"] == "backfill" or (run["conf"] or {}).get("as_backfill")
    if run["state"] in ("queued", "running") and not is_backfill:  # a failure has been told of
        hours = load_settings().nightly.late_hours
        tell("A night is late", f"The run {run['dag_run_id']} has not finished after {hours:g} hours.")


def lateness(settings: Settings) -> DeadlineAlert | None:
    if not settings.notices.notifiers:
        return None
    interval = dt.timedelta(hours=settings.nightly.late_hours)
    return DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, interval, SyncCallback(tell_of_lateness))
