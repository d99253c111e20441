"""The report on a proposed fix: whether it fixes the incident, and how much of each signal it removes."""

from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter
from rich.console import Group, RenderableType

from torchhound.incidents.model import CheckedSignal, FixCheck
from torchhound.judge.verdicts import Verdict
from torchhound.report import markdown, text
from torchhound.report.markdown import code
from torchhound.report.phrases import build_label, change

HEADER = ("outcome", "case", "metric", "against the good build", "against the bad build", "share gone")
_HEADLINES = {
    "fixed": "{} fixes the incident.",
    "partial": "{} fixes only part of the incident.",
    "not_fixed": "{} does not fix the incident.",
    "broken": "{} breaks a case of the incident.",
    "inconclusive": "It is not clear whether {} fixes the incident.",
}


def check_text(check: FixCheck) -> RenderableType:
    return Group(
        text.plain(check_title(check), "bold"),
        "",
        text.table(HEADER, map(check_row, check.signals), right=HEADER[-1:]),
        "",
        *(text.fact(label, value, 13) for label, value in check_facts(check)),
    )


def check_markdown(check: FixCheck) -> str:
    rows = [(outcome, code(case), *rest) for outcome, case, *rest in map(check_row, check.signals)]
    facts = "\n".join(markdown.fact(label, value) for label, value in check_facts(check))
    return "\n\n".join((f"**{check_title(check, code)}**", markdown.table(HEADER, rows), facts))


def check_json(check: FixCheck) -> dict[str, Any]:
    return dict(TypeAdapter(FixCheck).dump_python(check, mode="json"))


def check_title(check: FixCheck, quote: Callable[[str], str] = str) -> str:
    return _HEADLINES[check.outcome].format(quote(build_label(check.build)))


def check_row(signal: CheckedSignal) -> tuple[str, ...]:
    share = "" if signal.share is None else f"{min(max(signal.share, 0), 1):.0%}"
    against = _against(signal.against_good), _against(signal.against_bad)
    return signal.outcome.replace("_", " "), signal.case, signal.metric, *against, share


def check_facts(check: FixCheck) -> list[tuple[str, str]]:
    return [
        *(("note", f"{each.case}, {each.metric}: {each.detail}") for each in check.signals if each.detail),
        *(("also worse", f"{row.case}, {row.metric}: {_against(row)}") for row in check.other_signals),
        *([("warning", check.warning)] if check.warning else []),
        ("measured", f"{check.time:%Y-%m-%d %H:%M} UTC, on {check.machine_class}"),
    ]


def _against(row: Verdict | None) -> str:
    if row is None:
        return ""
    if row.metric == "output":
        return "same output" if row.verdict == "unchanged" else "another output"
    return change(row.ratio, row.low, row.high, row.metric) or row.verdict
