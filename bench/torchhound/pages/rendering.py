"""The templates, with the words and charts that they may use."""

import statistics
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from torchhound.judge.score import EQUAL
from torchhound.pages import charts, paths
from torchhound.pages.runs import STATES
from torchhound.pages.search import MOST_ROWS
from torchhound.report import phrases
from torchhound.report.bisection import culprit_title

ASSETS = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}

_templates = Environment(
    loader=PackageLoader("torchhound.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def asset(name: str) -> str:
    return (files("torchhound.pages") / "assets" / name).read_text(encoding="utf-8")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


_templates.globals.update(charts=charts, paths=paths, phrases=phrases, states=STATES)
_templates.globals.update(culprit_title=culprit_title, equal_score=EQUAL, most_rows=MOST_ROWS)
_templates.filters.update(
    quantity=phrases.quantity,
    counted=phrases.counted,
    median=statistics.median,
    duration=_duration,
    percent=lambda share, digits=0: f"{share:.{digits}%}",
)
