"""Reports in a task's log."""

import io
import logging

from rich.console import Console, RenderableType

log = logging.getLogger(__name__)


def log_report(report: RenderableType, level: int = logging.INFO) -> None:
    text = io.StringIO()
    Console(file=text, width=140).print(report)
    log.log(level, "\n%s", text.getvalue())
