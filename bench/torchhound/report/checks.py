"""The report on a proposed fix: whether it fixes the incident, and how much of each signal it removes."""

from collections import Counter

from torchhound.base.wording import minute
from torchhound.incidents.model import CheckedSignal, FixCheck
from torchhound.judge.verdicts import Verdict
from torchhound.report.document import Code, Document, Facts, Heading, Span, Table
from torchhound.report.phrases import build_label, change

_HEADER = ("outcome", "case", "metric", "against the good build", "against the bad build", "share gone")
_MOST_ROWS = 50
_HEADLINES = {
    "fixed": ("", " fixes the incident."),
    "partial": ("", " fixes only part of the incident."),
    "not_fixed": ("", " does not fix the incident."),
    "broken": ("", " breaks a case of the incident."),
    "inconclusive": ("It is not clear whether ", " fixes the incident."),
}


def check_document(check: FixCheck) -> Document:
    before, after = _HEADLINES[check.outcome]
    signals, counts = check.signals, ""
    if len(signals) > _MOST_ROWS:
        tally = Counter(each.outcome.replace("_", " ") for each in signals)
        counts = ", ".join(f"{count} {word}" for word, count in tally.most_common())
        counts += f". The table shows {_MOST_ROWS} of them, and the JSON has all"
        signals = tuple(sorted(signals, key=lambda each: each.outcome == "fixed"))[:_MOST_ROWS]
    facts = [
        ("signals", counts),
        *(("note", f"{each.case}, {each.metric}: {each.detail}") for each in signals if each.detail),
        *(("also worse", f"{row.case}, {row.metric}: {_against(row)}") for row in check.other_signals),
        ("warning", check.warning),
        ("measured", f"{minute(check.time)}, on {check.machine_class}"),
    ]
    table = Table(_HEADER, list(map(_row, signals)), _HEADER[-1:])
    return [Heading((before, Code(build_label(check.build)), after)), table, Facts(facts)]


def _row(signal: CheckedSignal) -> tuple[Span, ...]:
    share = "" if signal.share is None else f"{min(max(signal.share, 0), 1):.0%}"
    against = _against(signal.against_good), _against(signal.against_bad)
    return signal.outcome.replace("_", " "), Code(signal.case), signal.metric, *against, share


def _against(row: Verdict | None) -> str:
    if row is None:
        return ""
    if row.metric == "output":
        return "same output" if row.verdict == "unchanged" else "different output"
    return change(row.ratio, row.low, row.high, row.metric) or row.verdict
