"""Where a case's time changed, and which operators are called more often or allocate more."""

from collections.abc import Sequence
from typing import Any

from torchhound.base.wording import counted
from torchhound.records.explanation import Change, Explanation, Operator, Place
from torchhound.report.document import Code, Document, Facts, Heading, Span, Table
from torchhound.report.phrases import quantity

NONE_TO_EXPLAIN = "Nothing to explain: no case's time, counts or memory changed"

_CHANGES = ("function or operator", "where", "own time", "gained", "calls", "source")
_STAGES = {
    "outside": "the change is not in torch.compile",
    "unclear": "the measurements do not show which stage of torch.compile the change is in",
}


def explanation_document(explanation: Explanation) -> Document:
    case, stage = Code(explanation.case), explanation.stage
    operators = operators_table(explanation.operators)
    if explanation.problem:
        return [Heading((case, " could not be profiled")), Facts([("error", explanation.problem)])]
    if explanation.span == "set-up":
        title = ": what its set-up and first two calls allocate"
        return [
            Heading((case, title if operators.rows else ": no operator allocates more or less")),
            operators,
        ]
    pairs = counted(explanation.pairs, "pair")
    span = "one call" if explanation.span == "call" else "its first calls"
    title = f": where the time of {span} changed, from {pairs} of profiles"
    if not explanation.changes:
        title = f": no function or operator stands out from the noise of {pairs} of profiles"
    narrow = Table(_CHANGES[::3], [row for change in explanation.changes for row in _narrow_rows(change)])
    return [
        Heading((case, title)),
        Facts([("stage", _STAGES.get(stage, f"the change is in {stage}") if stage else "")]),
        Table(_CHANGES, list(map(_change_row, explanation.changes)), _CHANGES[2:5], narrow),
        operators,
    ]


def explanations_document(explanations: Sequence[Explanation] | None) -> Document:
    """None means that none was asked for."""
    if explanations is not None and not explanations:
        return [Heading(NONE_TO_EXPLAIN)]
    return [block for each in explanations or () for block in explanation_document(each)]


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    """A change's `name` has the file and the line too, since many functions share a name."""
    document = explanation.model_dump(mode="json", exclude={"flame"})
    for change, shown in zip(explanation.changes, document["changes"], strict=True):
        shown |= {"name": _label(change), "function": change.name if change.file else None}
    return document


def operators_table(operators: Sequence[Operator], with_times: bool = False) -> Table:
    header = ("operator", *(["time"] if with_times else []), "count", "allocated")
    return Table(header, [_operator_row(each, with_times) for each in operators], header[1:])


def signed_seconds(seconds: float) -> str:
    return ("+" if seconds > 0 else "") + quantity(seconds, "s")


def _label(place: Place) -> str:
    return f"{place.name} ({place.file}:{place.line})" if place.file else place.name


def _change_row(change: Change) -> tuple[Span, ...]:
    where = f"{change.file}:{change.line}" if change.file else change.caller and f"in {_label(change.caller)}"
    times = (quantity(each, change.unit) if each else "none" for each in (change.control, change.treatment))
    calls = dict.fromkeys(f"{each:,.10g}" for each in change.calls or ())
    gained = signed_seconds(change.treatment - change.control)
    return Code(change.name), Code(where or ""), " → ".join(times), gained, " → ".join(calls), _source(change)


def _narrow_rows(change: Change) -> list[tuple[Span, ...]]:
    name, where, times, gained, calls, source = _change_row(change)
    below = [(Code(f"  {where}"), times), (Code(f"  {source}"), f"calls {calls}" if calls else "")]
    return [(name, gained), *(row for row in below if str(row[0]).strip() or row[1])]


def _source(change: Change) -> Span:
    """What the diff does to the function, or else to the nearest of its callers that it touches."""
    if change.edit or not (change.caller and change.caller.edit):
        return _edit(change)
    edit = _edit(change.caller)
    return Code(f"called from {_label(change.caller)}: {edit}") if change.file else f"caller {edit}"


def _edit(place: Place) -> str:
    if place.edited_file:
        return f"edited at {place.edited_file}:{place.edited_line}"
    return f"edited at line {place.edited_line}" if place.edited_line else place.edit


def _operator_row(operator: Operator, with_times: bool) -> tuple[Span, ...]:
    sides = operator.control, operator.treatment
    columns = (
        [quantity(side.seconds, "s") if side.count else "none" for side in sides],
        [f"{side.count:.4g}" for side in sides],
        [quantity(side.bytes, "B") for side in sides],
    )
    shown = columns if with_times else columns[1:]
    return Code(operator.name), *(" → ".join(dict.fromkeys(column)) for column in shown)
