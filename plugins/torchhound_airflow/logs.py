"""A task's log: the reports that go into it, and the secrets that it must mask."""

import logging

from airflow.sdk.log import mask_secret

from torchhound.base.secrets import known_secrets
from torchhound.report.document import Document
from torchhound.report.text import as_text
from torchhound.settings.loading import load_settings

log = logging.getLogger(__name__)


def log_report(report: Document, level: int = logging.INFO) -> None:
    log.log(level, "\n%s", as_text(report))


def mask_secrets(context: object) -> None:
    """Runs before each task, so that Airflow masks our secrets in other libraries' messages too."""
    load_settings()  # which registers the secrets among the settings
    for secret in known_secrets():
        mask_secret(secret)
