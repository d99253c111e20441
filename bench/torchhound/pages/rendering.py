"""Renders the templates, and gives them the functions and filters that they use."""

import statistics
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from torchhound.base.printable import printable, printable_command
from torchhound.base.secrets import scrub
from torchhound.base.wording import by_whom, counted, minute, package_changes
from torchhound.judge.score import EQUAL
from torchhound.nights.status import STATES
from torchhound.pages import charts, flame, imported_chart, paths
from torchhound.pages.search import MOST_ROWS
from torchhound.report import document, phrases
from torchhound.report.bisection import certainty, culprit_document, culprit_title, result_facts
from torchhound.report.checks import check_document
from torchhound.report.comparison import Report
from torchhound.report.explanations import explanation_document, explanations_document
from torchhound.report.groups import group_rows

ASSETS = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}


def _shown(value: Any) -> Any:
    """Masks the secrets in plain text. Markup is our own, and is left as it is."""
    return scrub(value) if type(value) is str else value


_templates = Environment(
    loader=PackageLoader("torchhound.pages"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def render(template: str, **values: Any) -> str:
    return printable(_templates.get_template(f"{template}.html").render(values), keep="\n\t")


def compile_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def report_html(report: Report) -> str:
    """The report on two builds, as one page that needs no other file."""
    return render("report", report=report, stylesheet=Markup(asset("pages.css")))


def asset(name: str) -> str:
    return (files("torchhound.pages") / "assets" / name).read_text(encoding="utf-8")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


_templates.globals.update(charts=charts, paths=paths, phrases=phrases, states=STATES, group_rows=group_rows)
_templates.globals.update(certainty=certainty, culprit_title=culprit_title, result_facts=result_facts)
_templates.globals.update(check_document=check_document, culprit_document=culprit_document)
_templates.globals.update(package_changes=package_changes, equal_score=EQUAL, most_rows=MOST_ROWS)
_templates.globals.update(
    flame=flame, explanation_document=explanation_document, explanations_document=explanations_document
)
_templates.globals.update(by_whom=by_whom, imported_chart=imported_chart)
_templates.filters.update(
    minute=minute,
    short_build=phrases.short_build,
    quantity=phrases.quantity,
    counted=counted,
    words=document.words,
    median=statistics.median,
    duration=_duration,
    printable_command=printable_command,
    percent=lambda share, digits=0: f"{share:.{digits}%}",
)
