"""Sends what tasks have to say to their logs, to Airflow's notifiers and to GitHub, with secrets masked."""

import asyncio
import datetime as dt
import logging
import os
from contextlib import suppress
from typing import Any

from airflow.configuration import conf
from airflow.sdk import Connection, task
from airflow.sdk.definitions.callback import AsyncCallback, SyncCallback
from airflow.sdk.definitions.deadline import DeadlineAlert, DeadlineReference
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException
from airflow.sdk.log import mask_secret

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.secrets import known_secrets
from torchhound.builds.workspace import Workspace
from torchhound.notify.notifiers import claim_notification, send
from torchhound.pages.paths import OVERVIEW
from torchhound.report.document import Document
from torchhound.report.text import as_text
from torchhound.settings.loading import load_settings
from torchhound.settings.model import Settings
from torchhound_airflow.links import airflow_url, page_url
from torchhound_airflow.reasons import logging_reason

log = logging.getLogger(__name__)

GITHUB_CONNECTION = "torchhound_github"


class AlreadyReportedError(AirflowFailException):
    """A task fails because an earlier one did, which has sent its own notification."""


def log_report(report: Document, level: int = logging.INFO) -> None:
    log.log(level, "\n%s", as_text(report))


def mask_secrets(context: object) -> None:
    """Runs before each task, so that Airflow masks our secrets in other libraries' messages too."""
    load_settings()  # which registers the secrets among the settings
    for secret in known_secrets():
        mask_secret(secret)


def notify(subject: str, body: str, url: str = "") -> None:
    send(load_settings().notices.notifiers, subject, body, url)


def github_token() -> str | None:
    token = os.environ.get("GITHUB_TOKEN")
    with suppress(AirflowNotFoundException):
        token = Connection.get(GITHUB_CONNECTION).password
    if token:
        mask_secret(token)
    return token


def publish_pending(target: str, today: dt.date | None = None) -> None:
    from torchhound.notify.pending import publish

    workspace = Workspace()
    token = github_token() if workspace.settings.opens_issues else None
    publish(workspace, target, today or dt.datetime.now(dt.UTC).date(), token, airflow_url())


@task
@logging_reason()
def send_digest() -> None:
    from torchhound.pages.overview import digest_text

    today = dt.datetime.now(dt.UTC).date()
    notify(f"torchhound on {today}", digest_text(Workspace(), today), page_url(OVERVIEW))


def notify_of_failure(context: Any) -> None:
    """Called after a task's last try. Of a target's shards, only the first to fail is reported."""
    instance, error = context["ti"], context.get("exception")
    if isinstance(error, AlreadyReportedError):
        return
    name = f"failure-{digest(instance.dag_id, instance.run_id, instance.task_id, instance.try_number)}"
    with suppress(TorchhoundError):  # the store may be what failed
        if not claim_notification(Workspace().store, name):
            return
    body = f"{instance.task_id} failed in the run {instance.run_id}. {error or 'It was ended from outside.'}"
    notify(f"A run of {instance.dag_id} failed", body, getattr(instance, "log_url", ""))


def tell_of_lateness(context: Any) -> None:
    run = context["dag_run"]
    is_backfill = run["run_type"] == "backfill" or (run["conf"] or {}).get("as_backfill")
    if run["state"] in ("queued", "running") and not is_backfill:  # a failed run has its own notification
        hours = load_settings().nightly.late_hours
        notify("A night is late", f"The run {run['dag_run_id']} has not finished after {hours:g} hours.")


async def tell_of_lateness_in_triggerer(context: Any) -> None:
    await asyncio.to_thread(tell_of_lateness, context)


def lateness(settings: Settings) -> DeadlineAlert | None:
    if not settings.notices.notifiers:
        return None
    interval = dt.timedelta(hours=settings.nightly.late_hours)
    # An executor that cannot run callbacks, such as Kubernetes', crashes the scheduler when it gets one.
    executor = conf.get_mandatory_list_value("core", "executor")[0]
    in_executor = executor.endswith(("LocalExecutor", "CeleryExecutor"))
    callback = SyncCallback(tell_of_lateness) if in_executor else AsyncCallback(tell_of_lateness_in_triggerer)
    return DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, interval, callback)
