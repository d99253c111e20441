"""Results go to standard output, and progress to standard error."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.status import Status

from torchhound.base.secrets import scrub, scrub_data
from torchhound.cli.options import Format, ReportFormat
from torchhound.report.text import plain

if TYPE_CHECKING:
    from torchhound.report.model import Report

SIGNAL = 1
CANNOT = 2

_UNWRAPPED = 400  # a pipe has no width


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Go on unheard, as after `| head`. rich would exit with 1, which means a signal."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def show(format: Format, text: RenderableType, markdown: str, document: Any) -> None:
    if format is Format.text:
        show_text(text)
    elif format is Format.markdown:
        show_plain(f"{scrub(markdown)}\n")
    else:
        show_plain(f"{json.dumps(scrub_data(document), indent=2, allow_nan=False)}\n")


def show_report(format: ReportFormat, report: "Report") -> None:
    from torchhound.report.comparison import report_json, report_markdown, report_text

    if format is ReportFormat.html:
        from torchhound.pages.standalone import report_html

        show_plain(report_html(report))
    else:
        show(Format(format), report_text(report), report_markdown(report), report_json(report))


def show_plain(text: str) -> None:
    """Character for character: rich would expand its tabs."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        _Console().on_broken_pipe()


def show_text(text: RenderableType) -> None:
    _Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(text, crop=False)


class _Progress(logging.Handler):
    """On a terminal, news replaces the line before it, unless it is a warning or is logged with `keep`."""

    def __init__(self, console: Console, status: Status) -> None:
        super().__init__()
        self._console = console
        self._status = status
        self._start = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        warning = record.levelno >= logging.WARNING
        line = plain(f"[{minutes}:{seconds:02}] {scrub(record.getMessage())}", "yellow" if warning else "")
        if warning or getattr(record, "keep", False) or not self._console.is_terminal:
            self._console.print(line, soft_wrap=True)
        else:
            self._status.update(line)


@contextmanager
def progress() -> Iterator[None]:
    """Show the engine's log while long work goes on."""
    console = _Console(stderr=True)
    status = Status("", console=console)
    logger, handler = logging.getLogger("torchhound"), _Progress(console, status)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with status if console.is_terminal else nullcontext():
            yield
    finally:
        logger.removeHandler(handler)
