"""The report of a bisection: each culprit, what it does to the cases, and how to reproduce that."""

from collections.abc import Sequence
from typing import Any

from torchhound.base.wording import counted
from torchhound.records.bisection import BisectionResult, CaseEffect, Commit, Culprit, Revert
from torchhound.report.document import Code, Document, Fact, Facts, Heading, Span, Table
from torchhound.report.explanations import explanation_document, explanation_json, operators_table
from torchhound.report.groups import case_names
from torchhound.report.phrases import build_label, change, factor

_CASES = ("case", "metric", "change", "share of the change", "pairs")
_HEADLINES = {
    "not_reproduced": "Not reproduced",
    "environment": "No commit is to blame: the environment changed",
    "inconclusive": "The bisection is inconclusive",
}
_REVERTS = {
    "removes": "reverting it on {on} removes the change",
    "removes_part": "reverting it on {on} removes only a part of the change",
    "no_effect": "reverting it on {on} changes nothing",
    "unclear": "the measurements do not show what reverting it does on {on}",
    "not_tried": "not tried on {on}: {reason}",
}
_MOST_FILES = 8


def bisection_document(result: BisectionResult) -> Document:
    document: Document = [Heading(bisection_headline(result))]
    for culprit in result.culprits:
        document += [Heading(Code(culprit_title(culprit)), 3, "bold red"), *culprit_document(culprit)]
    compiled = f" ({result.compilations} compiled)" if result.compilations else ""
    cost = f"{counted(result.builds, 'build')}{compiled}, {counted(result.measurements, 'measurement')}"
    return [
        *document,
        Facts([*result_facts(result), ("cost", cost if result.builds or result.measurements else "")]),
    ]


def bisection_json(result: BisectionResult) -> dict[str, Any]:
    document = result.model_dump(mode="json")
    for culprit, found in zip(document["culprits"], result.culprits, strict=True):
        culprit["explanation"] = found.explanation and explanation_json(found.explanation)
        if culprit["inside"] is None:  # only a merge has it
            del culprit["inside"]
    return document


def bisection_headline(result: BisectionResult) -> str:
    return _HEADLINES.get(result.outcome) or f"Found {counted(len(result.culprits), 'culprit')}"


def result_facts(result: BisectionResult) -> list[Fact]:
    """What the bisection found apart from its culprits."""
    facts = []
    for difference in result.differences:
        facts += [
            ("good", build_label(difference.control)),
            ("bad", build_label(difference.treatment)),
            ("packages", ", ".join(difference.dependencies) or "the same"),
            *(("packaging", line) for line in difference.packaging or ["the same"]),
        ]
    return [
        *facts,
        ("note" if result.culprits else "reason", result.reason),
        *(("suspects", _commit_range(commits)) for commits in result.suspects),
        ("unexplained", ", ".join(case_names(result.unexplained))),
    ]


def culprit_title(culprit: Culprit) -> str:
    """How every report, page and notification names a culprit."""
    if len(culprit.commits) == 1:
        return " ".join([culprit.commits[0][:12], *(commit.subject for commit in culprit.details)])
    if culprit.commits:
        return f"One of {_commit_range(culprit.commits)}"
    return f"Between {culprit.control.name} and {culprit.treatment.name}"


def certainty(culprit: Culprit) -> str:
    return "over 99%" if culprit.probability > 0.99 else f"{culprit.probability:.0%}"


def culprit_document(culprit: Culprit, with_command: bool = True) -> Document:
    """All that goes under a culprit's title."""
    inside = list(map(_commit_line, culprit.inside_details))
    if culprit.inside == ():
        inside = ["no merged commit shows the change without the merge"]
    facts = [
        *_commit_facts(culprit),
        *(("inside", each) for each in inside),
        ("dependency", culprit.dependency),
        ("revert", _revert(culprit.revert) if culprit.revert else ""),
        ("probability", certainty(culprit)),
        ("error", culprit.error),
    ]
    return [
        Facts(facts),
        Table(_CASES, list(map(_case_row, culprit.cases)), _CASES[-2:]),
        *(explanation_document(culprit.explanation) if culprit.explanation else ()),
        operators_table(() if culprit.explanation else culprit.operators, with_times=True),
        Facts(
            [
                *(("trace", trace) for trace in culprit.traces),
                ("reproduce", culprit.reproduce if with_command else ""),
            ]
        ),
    ]


def _commit_line(commit: Commit) -> str:
    return f"{commit.hash[:12]} {commit.subject} ({commit.author})"


def _commit_range(commits: Sequence[str]) -> str:
    ends = " to ".join(dict.fromkeys(commit[:12] for commit in (commits[0], commits[-1])))
    return f"{counted(len(commits), 'commit')}, {ends}"


def _commit_facts(culprit: Culprit) -> list[Fact]:
    if not culprit.details:
        return [("good", build_label(culprit.control)), ("bad", build_label(culprit.treatment))]
    if len(culprit.commits) > 1:
        return [("commit", _commit_line(commit)) for commit in culprit.details]
    commit = culprit.details[0]
    more = len(commit.files) - _MOST_FILES
    return [
        ("author", f"{commit.author}, {commit.date:%Y-%m-%d}"),
        ("pull request", f"#{commit.pull_request}" if commit.pull_request else ""),
        ("files", ", ".join(commit.files[:_MOST_FILES]) + (f" and {more} more" if more > 0 else "")),
    ]


def _revert(revert: Revert) -> str:
    said = _REVERTS[revert.outcome].format(on=revert.on, reason=revert.reason)
    if revert.effect and revert.outcome.startswith("removes"):
        return f"{said}. With the commit: {_effect(revert.effect)}"
    return said


def _case_row(case: CaseEffect) -> tuple[Span, ...]:
    share = "" if case.share is None else f"{min(case.share, 1):.0%}"
    is_crash = case.failure_rate is not None and case.metric != "output"
    return Code(case.case), "failure" if is_crash else case.metric, _effect(case), share, str(case.pairs)


def _effect(case: CaseEffect) -> str:
    if case.failure_rate is not None:
        return f"{'differs' if case.metric == 'output' else 'fails'} in {case.failure_rate:.0%} of runs"
    if case.values is None:
        return change(case.ratio, case.low, case.high, case.metric)
    moved = f"{case.values[0]:.4g} → {case.values[1]:.4g}"
    if not (case.ratio and case.low and case.high):
        return moved
    return f"{moved}, {factor(case.ratio)}× ({factor(case.low)}–{factor(case.high)})"
