"""The report of one score, or of the scores of all targets."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from torchhound.base.wording import counted
from torchhound.judge.score import EQUAL, Mean, SubScore, mean, parts
from torchhound.judge.verdicts import Verdict
from torchhound.nights.scores import Score
from torchhound.report.document import Code, Document, Fact, Facts, Heading, Span, Table
from torchhound.report.phrases import build_label, change, quantity

_MOVERS = 10
_PARTS = ("by", "part", "score", "interval", "cases")
_MOVED = ("moved most", "change", "control", "treatment")
_LEFT_OUT = ("left out", "verdict", "why")


def scores_document(scores: Sequence[Score]) -> Document:
    total, devices = _overall(scores)
    document: Document = []
    if len(scores) > 1:
        document += [Heading(f"All targets: {_headline(total)}"), _parts_table(devices)]
    for score in scores:
        left_out = f", with {len(score.left_out)} left out" if score.left_out else ""
        document += [
            Heading(f"{score.target if score.anchor else 'Score'}: {_headline(score)}{left_out}"),
            Facts(_facts(score), 11),
            _parts_table(parts(score.entries)),
            Table(_MOVED, list(map(_moved_row, _movers(score)[:_MOVERS])), _MOVED[2:]),
            Table(_LEFT_OUT, [(Code(row.case), row.verdict, Code(row.detail)) for row in score.left_out]),
        ]
    return document


def scores_json(scores: Sequence[Score]) -> dict[str, Any]:
    total, devices = _overall(scores)
    return asdict(total) | {"parts": _parts_json(devices), "scores": list(map(_score_json, scores))}


def _score_json(score: Score) -> dict[str, Any]:
    return {
        **{key: getattr(score, key) for key in ("value", "low", "high", "cases", "target")},
        **{key: (day := getattr(score, key)) and str(day) for key in ("night", "anchor", "previous")},
        "control": score.control.name,
        "treatment": score.treatment.name,
        "parts": _parts_json(parts(score.entries)),
        "rows": list(map(asdict, _movers(score))),
        "left_out": list(map(asdict, score.left_out)),
        "turnover": score.turnover and asdict(score.turnover),
    }


def _parts_json(found: Sequence[SubScore]) -> list[dict[str, Any]]:
    return [{"axis": part.axis, "tag": part.tag} | asdict(part.mean) for part in found]


def _overall(scores: Sequence[Score]) -> tuple[Mean, list[SubScore]]:
    entries = [entry for score in scores for entry in score.entries]
    return mean(entries), [part for part in parts(entries) if part.axis == "device"]


def _headline(total: Mean) -> str:
    word = "faster" if total.low > EQUAL else "slower" if total.high < EQUAL else "no clear change"
    return f"{total.value:.0f} ({_interval(total)}), {word} over {counted(total.cases, 'case')}"


def _interval(total: Mean) -> str:
    return f"{total.low:.0f}–{total.high:.0f}"


def _facts(score: Score) -> list[Fact]:
    facts = [
        ("anchor" if score.anchor else "control", build_label(score.control)),
        ("treatment", build_label(score.treatment)),
    ]
    if turnover := score.turnover:
        groups = {"joined": turnover.joined, "left": turnover.left, "redefined": turnover.redefined}
        facts += [
            (word, f"since {score.previous}: {', '.join(cases)}") for word, cases in groups.items() if cases
        ]
        if turnover.before and turnover.now:
            facts.append(("the rest", f"{turnover.before:.0f} on {score.previous}, {turnover.now:.0f} now"))
    return facts


def _parts_table(found: Sequence[SubScore]) -> Table:
    rows = [(p.axis, p.tag, f"{p.mean.value:.0f}", _interval(p.mean), str(p.mean.cases)) for p in found]
    return Table(_PARTS, rows, _PARTS[2:])


def _movers(score: Score) -> list[Verdict]:
    return sorted((entry.verdict for entry in score.entries), key=lambda row: -abs(row.harm))


def _moved_row(row: Verdict) -> tuple[Span, ...]:
    moved = change(row.ratio, row.low, row.high, row.metric)
    return Code(row.case), moved, quantity(row.control, row.unit), quantity(row.treatment, row.unit)
