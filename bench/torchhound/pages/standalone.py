"""A report as one page that needs no other file."""

from markupsafe import Markup

from torchhound.pages.rendering import asset, render
from torchhound.report.model import Report


def report_html(report: Report) -> str:
    return render("report", report=report, stylesheet=Markup(asset("pages.css")))
