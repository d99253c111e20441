"""The report of a bisection: the culprit first, then what it does and why."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType

from torchhound.base.wording import counted
from torchhound.records.bisection import BisectionResult, CaseEffect, Culprit, Difference, Operator, Revert
from torchhound.records.commit import Commit
from torchhound.report import markdown, text
from torchhound.report.markdown import code
from torchhound.report.phrases import build_label, change, factor, quantity

_CASES = ("case", "metric", "change", "share of the change", "pairs")
_OPERATORS = ("operator", "time", "count", "allocated")
HEADLINES = {
    "not_reproduced": "Not reproduced",
    "environment": "No commit is to blame: the environment changed",
    "inconclusive": "Inconclusive",
}
_REVERTS = {
    "removes": "reverting it on {on} removes the change",
    "removes_part": "reverting it on {on} removes only a part of the change",
    "no_effect": "reverting it on {on} changes nothing",
    "unclear": "the pairs could not tell what reverting it does on {on}",
    "not_tried": "not tried on {on}: {reason}",
}
_MOST_FILES = 8

Facts = list[tuple[str, str]]


def bisection_text(result: BisectionResult) -> RenderableType:
    parts: list[RenderableType] = [text.plain(_headline(result), "bold")]
    for culprit in result.culprits:
        parts += ["", text.plain(culprit_title(culprit), "bold red"), *_lines(_about(culprit)), ""]
        parts += [text.table(_CASES, map(_case_row, culprit.cases), right=_CASES[-2:]), ""]
        if culprit.operators:
            parts += [text.table(_OPERATORS, map(_operator_row, culprit.operators), right=_OPERATORS[1:]), ""]
        parts += _lines(_next_steps(culprit))
    for difference in result.differences:
        parts += ["", *_lines(_difference(difference))]
    return Group(*parts, "", *_lines(_closing(result), "dim"))


def bisection_markdown(result: BisectionResult) -> str:
    parts = [f"**{_headline(result)}**"]
    for culprit in result.culprits:
        parts += [f"### {code(culprit_title(culprit))}", _items(_about(culprit))]
        parts.append(_table(_CASES, [_case_row(case) for case in culprit.cases]))
        parts.append(_table(_OPERATORS, [_operator_row(operator) for operator in culprit.operators]))
        parts.append(_items(_next_steps(culprit)))
    parts += [_items(_difference(difference)) for difference in result.differences]
    return "\n\n".join(filter(None, [*parts, _items(_closing(result))]))


def bisection_json(result: BisectionResult) -> dict[str, Any]:
    document = result.model_dump(mode="json")
    for culprit in document["culprits"]:
        if culprit["inside"] is None:  # only a merge has it
            del culprit["inside"]
    return document


def _headline(result: BisectionResult) -> str:
    return HEADLINES.get(result.outcome) or f"Found {counted(len(result.culprits), 'culprit')}"


def culprit_title(culprit: Culprit) -> str:
    if len(culprit.commits) == 1:
        return _summary(culprit.details[0]) if culprit.details else culprit.commits[0][:12]
    if culprit.commits:
        return f"One of {_span(culprit.commits)}"
    return f"Between {culprit.control.name} and {culprit.treatment.name}"


def _summary(commit: Commit) -> str:
    return f"{commit.hash[:12]} {commit.subject}"


def _span(commits: Sequence[str]) -> str:
    ends = " to ".join(dict.fromkeys(commit[:12] for commit in (commits[0], commits[-1])))
    return f"{counted(len(commits), 'commit')}, {ends}"


def _about(culprit: Culprit) -> Facts:
    facts = list(_commit_facts(culprit))
    certainty = "over 99%" if culprit.probability > 0.99 else f"{culprit.probability:.0%}"
    return [*facts, *cause_facts(culprit), ("probability", certainty), ("error", culprit.error)]


def cause_facts(culprit: Culprit) -> Facts:
    """What is known beyond the commit: the merged commits, the dependency, and what a revert does."""
    inside = [f"{_summary(commit)} ({commit.author})" for commit in culprit.inside_details]
    if culprit.inside == ():
        inside = ["no merged commit shows the change without the merge"]
    return [
        *(("inside", each) for each in inside),
        ("dependency", culprit.dependency),
        ("revert", _revert(culprit.revert) if culprit.revert else ""),
    ]


def _revert(revert: Revert) -> str:
    said = _REVERTS[revert.outcome].format(on=revert.on, reason=revert.reason)
    has_figure = revert.outcome.startswith("removes") and revert.effect
    return f"{said}. With the commit: {_effect(revert.effect)}" if revert.effect and has_figure else said


def _commit_facts(culprit: Culprit) -> Iterator[tuple[str, str]]:
    if not culprit.commits:
        yield from (("good", build_label(culprit.control)), ("bad", build_label(culprit.treatment)))
    elif len(culprit.commits) > 1:
        yield from (("commit", f"{_summary(commit)} ({commit.author})") for commit in culprit.details)
    elif culprit.details:
        commit = culprit.details[0]
        more = len(commit.files) - _MOST_FILES
        yield "author", f"{commit.author}, {commit.date:%Y-%m-%d}"
        yield "pull request", f"#{commit.pull_request}" if commit.pull_request else ""
        yield "files", ", ".join(commit.files[:_MOST_FILES]) + (f" and {more} more" if more > 0 else "")


def _case_row(case: CaseEffect) -> tuple[object, ...]:
    share = "" if case.share is None else f"{min(case.share, 1):.0%}"
    is_crash = case.failure_rate is not None and case.metric != "output"
    return case.case, "failure" if is_crash else case.metric, _effect(case), share, case.pairs


def _effect(case: CaseEffect) -> str:
    if case.failure_rate is not None:
        return f"{'differs' if case.metric == 'output' else 'fails'} in {case.failure_rate:.0%} of runs"
    if case.values is None:
        return change(case.ratio, case.low, case.high, case.metric)
    moved = f"{case.values[0]:.4g} → {case.values[1]:.4g}"
    if not (case.ratio and case.low and case.high):
        return moved
    return f"{moved}, {factor(case.ratio)}× ({factor(case.low)}–{factor(case.high)})"


def _operator_row(operator: Operator) -> tuple[object, ...]:
    sides = operator.control, operator.treatment
    columns = (
        [quantity(side.seconds, "s") if side.count else "none" for side in sides],
        [f"{side.count:.4g}" for side in sides],
        [quantity(side.bytes, "B") for side in sides],
    )
    return operator.name, *(" → ".join(dict.fromkeys(column)) for column in columns)


def _next_steps(culprit: Culprit) -> Facts:
    return [*(("trace", trace) for trace in culprit.traces), ("reproduce", culprit.reproduce)]


def _difference(difference: Difference) -> Facts:
    return [
        ("good", build_label(difference.control)),
        ("bad", build_label(difference.treatment)),
        ("packages", ", ".join(difference.dependencies) or "the same"),
        *(("packaging", line) for line in difference.packaging or ["the same"]),
    ]


def _closing(result: BisectionResult) -> Facts:
    compiled = f" ({result.compilations} compiled)" if result.compilations else ""
    cost = f"{counted(result.builds, 'build')}{compiled}, {counted(result.measurements, 'measurement')}"
    return [
        ("note" if result.culprits else "reason", result.reason),
        *(("suspects", _span(commits)) for commits in result.suspects),
        ("unexplained", ", ".join(result.unexplained)),
        ("cost", cost if result.builds or result.measurements else ""),
    ]


def _lines(facts: Facts, style: str = "") -> list[RenderableType]:
    return [text.fact(label, value, 13, style) for label, value in facts if value]


def _items(facts: Facts) -> str:
    return "\n".join(markdown.fact(label, value) for label, value in facts if value)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return markdown.table(header, [(code(name), *rest) for name, *rest in rows]) if rows else ""
