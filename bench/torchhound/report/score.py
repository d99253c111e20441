"""The report of one score, or of each target's."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Group, RenderableType

from torchhound.base.wording import counted
from torchhound.judge.score import EQUAL, Mean, SubScore, mean, parts
from torchhound.judge.verdicts import Verdict
from torchhound.nights.scores import Score
from torchhound.report import markdown, text
from torchhound.report.phrases import build_label, change, quantity

_MOVERS = 10
_PARTS = ("by", "part", "score", "interval", "cases")
_MOVED = ("moved most", "change", "control", "treatment")
_LEFT_OUT = ("left out", "verdict", "why")


def scores_text(scores: Sequence[Score]) -> RenderableType:
    blocks: list[RenderableType] = []
    if len(scores) > 1:
        total, devices = _overall(scores)
        blocks += [text.plain(f"All targets: {_headline(total)}", "bold"), _parts_text(devices)]
    for score in scores:
        blocks += [
            Group(text.plain(_title(score), "bold"), *(text.plain(f"{a:<10} {b}") for a, b in _facts(score))),
            _parts_text(parts(score.entries)),
            text.table(_MOVED, map(_moved_row, _movers(score)[:_MOVERS]), _MOVED[2:]),
        ]
        if score.left_out:
            blocks.append(text.table(_LEFT_OUT, map(_left_out_row, score.left_out)))
    return Group(*[each for block in blocks for each in ("", block)][1:])


def scores_markdown(scores: Sequence[Score]) -> str:
    blocks = []
    if len(scores) > 1:
        total, devices = _overall(scores)
        blocks += [f"**All targets: {_headline(total)}**", markdown.table(_PARTS, map(_part_row, devices))]
    for score in scores:
        moved = map(_moved_row, _movers(score)[:_MOVERS])
        left_out = [
            (markdown.code(case), word, markdown.code(why))
            for case, word, why in map(_left_out_row, score.left_out)
        ]
        blocks += [
            f"**{_title(score)}**",
            "\n".join(f"- {label}: {markdown.code(value)}" for label, value in _facts(score)),
            markdown.table(_PARTS, map(_part_row, parts(score.entries))),
            markdown.table(_MOVED, [(markdown.code(case), *rest) for case, *rest in moved]),
            markdown.table(_LEFT_OUT, left_out) if left_out else "",
        ]
    return "\n\n".join(filter(None, blocks))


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


def _title(score: Score) -> str:
    left_out = f", with {len(score.left_out)} left out" if score.left_out else ""
    return f"{score.target if score.anchor else 'Score'}: {_headline(score)}{left_out}"


def _headline(total: Mean) -> str:
    word = "faster" if total.low > EQUAL else "slower" if total.high < EQUAL else "no clear change"
    return f"{total.value:.0f} ({_interval(total)}), {word} over {counted(total.cases, 'case')}"


def _interval(total: Mean) -> str:
    return f"{total.low:.0f}–{total.high:.0f}"


def _facts(score: Score) -> list[tuple[str, str]]:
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


def _parts_text(found: Sequence[SubScore]) -> RenderableType:
    return text.table(_PARTS, map(_part_row, found), _PARTS[2:])


def _part_row(part: SubScore) -> tuple[object, ...]:
    return part.axis, part.tag, f"{part.mean.value:.0f}", _interval(part.mean), part.mean.cases


def _movers(score: Score) -> list[Verdict]:
    return sorted((entry.verdict for entry in score.entries), key=lambda row: -abs(row.harm))


def _moved_row(row: Verdict) -> tuple[str, ...]:
    moved = change(row.ratio, row.low, row.high, row.metric)
    return row.case, moved, quantity(row.control, row.unit), quantity(row.treatment, row.unit)


def _left_out_row(row: Verdict) -> tuple[str, str, str]:
    return row.case, row.verdict, row.detail
