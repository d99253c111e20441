"""Decides which of a night's signals are new, and which incident each one belongs to."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from torchhound.incidents.model import Incident, Mute, by_case, is_muted
from torchhound.incidents.recovery import rows_by_case
from torchhound.incidents.steps import Slowdowns
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.records.operators import operator_of

_Comparison = tuple[dt.date, dt.date, str]
"""Its control, its night and its role."""


class _Draft:
    """An incident that is taking tonight's signals. Adding one costs the same however many it has."""

    def __init__(self, incident: Incident) -> None:
        self.incident = incident
        self._signals: list[Row] = []
        self._series: set[tuple[str, str]] = set()
        self._cases: dict[str, dict[_Comparison, set[str]]] = defaultdict(lambda: defaultdict(set))
        for signal in incident.signals:
            self.add(signal)

    def add(self, signal: Row) -> None:
        case = signal.verdict.case
        self._signals.append(signal)
        self._series.add((case, signal.verdict.metric))
        self._cases[operator_of(case)][signal.control, signal.night, signal.role].add(case)

    def may_take(self, verdict: Verdict) -> bool:
        """A closed incident takes no new case. The next night compares again, and opens one of its own."""
        is_open = (self.incident.state, self.incident.kind) == ("open", verdict.kind)
        return is_open and (verdict.case, verdict.metric) not in self._series

    def comparisons_of_siblings(self, case: str) -> list[_Comparison]:
        """The comparisons that gave its signals on other cases of this case's operator."""
        return [each for each, cases in self._cases[operator_of(case)].items() if cases != {case}]

    def with_signals(self) -> Incident:
        return replace(self.incident, signals=tuple(self._signals))


def triage(
    target: str,
    tonight: Iterable[Row],
    incidents: Sequence[Incident],
    mutes: Sequence[Mute] = (),
    earlier: Sequence[Row] = (),
) -> list[Incident]:
    """The incidents that tonight's signals open or add to, with those signals added.

    `earlier` holds the past rows of the cases that have a signal tonight.
    """
    known = {incident.id: _Draft(incident) for incident in incidents}
    touched, of_case = [], rows_by_case(earlier)
    signals = [row for row in tonight if row.verdict.is_signal and not is_muted(row, mutes)]
    # Newest control first, so that its incident explains the same change against older controls.
    signals.sort(key=lambda row: (row.control, row.role != "anchor"), reverse=True)
    for _, comparison in groupby(signals, lambda row: (row.control, row.role)):
        steps = Slowdowns(draft.with_signals() for draft in known.values())
        for signal in comparison:
            if steps.explaining(signal):
                continue
            draft = _incident_for(target, signal, known, of_case[signal.verdict.case])
            if draft.may_take(signal.verdict):
                draft.add(signal)
                known[draft.incident.id] = draft
                touched.append(draft.incident.id)
    return [known[incident_id].with_signals() for incident_id in dict.fromkeys(touched)]


def with_outputs_fixed(rows: Sequence[Row], incidents: Sequence[Incident]) -> list[Row]:
    """Rejudge outputs that differ from a control known to be wrong, since that may be the fix."""
    of_outputs = (each for each in incidents if each.kind == "output")
    wrong = by_case(each for each in of_outputs if each.state in ("open", "recovered"))
    outputs = {(row.verdict.case, row.control): row.verdict for row in rows if _is_output(row)}

    def checked(row: Row) -> Row:
        case = row.verdict.case
        holding = [each for each in wrong[case] if each.night <= row.control < each.end]
        if not (holding and _is_output(row) and row.verdict.verdict == "broken"):
            return row
        first = min(holding, key=lambda each: each.control)
        against_good = outputs.get((case, first.control))
        if against_good and against_good.verdict == "broken":
            return row  # it has changed again, and is still wrong
        if against_good.verdict == "unchanged" if against_good else first.recovery:
            fixed = f"the output is again that of nightly:{first.control}"
            return replace(row, verdict=replace(row.verdict, verdict="fixed", detail=fixed))
        unsure = f"the output differs from the control's, which is wrong itself: see incident {first.id}"
        return replace(row, verdict=replace(row.verdict, verdict="inconclusive", detail=unsure))

    return list(map(checked, rows))


def _is_output(row: Row) -> bool:
    return row.verdict.metric == "output" and row.role != "self_check"


def _incident_for(target: str, signal: Row, known: dict[str, _Draft], earlier: Sequence[Row]) -> _Draft:
    """`earlier` holds the past rows of the signal's case."""
    new = Incident(target, signal.verdict.kind, signal.control, signal.night, ())
    if signal.role == "follow_up" and (of_operator := _of_same_operator(signal, known.values(), earlier)):
        return of_operator
    if new.id in known or signal.role != "follow_up":
        return known.get(new.id) or _Draft(new)
    alike = (
        draft
        for draft in known.values()
        if draft.incident.control == new.control
        and draft.may_take(signal.verdict)
        and any(
            _already_showed(row, signal) for row in earlier if row.span == (new.control, draft.incident.night)
        )
    )
    return next(alike, None) or _Draft(new)


def _of_same_operator(signal: Row, drafts: Iterable[_Draft], earlier: Sequence[Row]) -> _Draft | None:
    """The open incident that a screened case joins, when its turn for pairs shows a change at last.

    An operator's cases get their turns on different nights, so one small change would open many incidents.
    One night must be able to explain them all. If a night's own comparison found the incident, that night's
    screen must have shown most of this change.
    """
    case, operator = signal.verdict.case, operator_of(signal.verdict.case)
    screened = [row for row in earlier if row.verdict.verdict == "screened"]
    if case == operator or not screened:
        return None
    for draft in drafts:
        if not (draft.may_take(signal.verdict) and (others := draft.comparisons_of_siblings(case))):
            continue
        controls, bad_nights, roles = zip(*others, strict=True)
        good, bad, is_dated = max(signal.control, *controls), min(bad_nights), "night" in roles
        nights = (row for row in screened if good < row.night <= bad)
        if any(not is_dated or _already_showed(row, signal) for row in nights):
            return draft
    return None


def _already_showed(row: Row, signal: Row) -> bool:
    """Whether an earlier row showed most of this change, though too weakly for a signal."""
    then, now = row.verdict, signal.verdict
    if (then.case, then.metric, then.definition) != (now.case, now.metric, now.definition):
        return False
    return then.failures > 0 if now.kind in ("failure", "output") else then.harm >= 0.6 * now.harm
