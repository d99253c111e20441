"""Reports as plain text, for a task's log or a notice."""

import io
import logging

from rich.console import Console, RenderableType

log = logging.getLogger(__name__)


def as_text(report: RenderableType) -> str:
    text = io.StringIO()
    Console(file=text, width=140).print(report)
    return text.getvalue()


def log_report(report: RenderableType, level: int = logging.INFO) -> None:
    log.log(level, "\n%s", as_text(report))
