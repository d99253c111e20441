"""Keeps long reports short: the rows of one operator become one line, and long lists are cut."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from torchhound.base.wording import counted
from torchhound.judge.verdicts import Verdict
from torchhound.records.operators import arguments_of, by_operator, operator_of
from torchhound.report.phrases import change, factor

LARGE_RUN = 200
"""A run of more cases than this has its tables and lists cut."""

_SHORT = 20  # a table or a list of this many rows is easy to read whole
_FEWEST_GROUPED_IF_SHORT = 6
_MOST_SIGNAL_LINES = 50
_MOST_OTHER_LINES = 10
# This many operators whose memory changed by the same number of bytes, within this share, have one cause.
_MANY_OPERATORS, _SAME_BYTES = 10, 0.05


@dataclass(frozen=True)
class Group:
    """One line of a table: one row, or rows with the same verdict and metric that likely share a cause."""

    rows: Sequence[Verdict]
    """The largest change first."""

    @property
    def first(self) -> Verdict:
        return self.rows[0]

    @property
    def operator(self) -> str:
        """Its name, or how many there are."""
        names = {operator_of(row.case) for row in self.rows}
        return names.pop() if len(names) == 1 else f"{len(names)} operators"

    @property
    def shared(self) -> str:
        """The arguments that all the cases have, such as a dtype."""
        arguments = [arguments_of(row.case) for row in self.rows]
        everywhere = set(arguments[0]).intersection(*arguments)
        return ",".join(each for each in dict.fromkeys(arguments[0]) if each in everywhere)

    @property
    def first_label(self) -> str:
        """What to call the first case."""
        return {"regressed": "worst", "improved": "best"}.get(self.first.verdict, "such as")

    @property
    def change(self) -> str:
        """One row's ratio with its interval, or the range of the rows' ratios: `1.40× to 3.10× slower`."""
        first = self.first
        if len(self.rows) == 1 or not first.ratio:
            return change(first.ratio, first.low, first.high, first.metric)
        ratios = sorted((row.ratio for row in self.rows if row.ratio), key=math.log, reverse=first.ratio < 1)
        least, most = (change(each, None, None, first.metric) for each in (ratios[0], ratios[-1]))
        if (ratios[0] < 1) == (ratios[-1] < 1) and least != most:
            least = f"{factor(max(ratios[0], 1 / ratios[0]))}×"
        return " to ".join(dict.fromkeys((least, most)))


@dataclass(frozen=True)
class Grouping:
    groups: Sequence[Group]
    left_out: str
    """A sentence on the rows that did not fit. Empty if all did."""


def group_rows(rows: Sequence[Verdict], cases: int = 0) -> Grouping:
    """The lines keep the order of their first rows. `cases` is the size of the run, if `rows` is a part."""
    is_large = max(cases, len({row.case for row in rows})) > LARGE_RUN
    fewest = 2 if is_large or len(rows) > _SHORT else _FEWEST_GROUPED_IF_SHORT
    shifted = _same_memory_change(rows) if is_large else set()
    keys = [("" if id(row) in shifted else operator_of(row.case), row.verdict, row.metric) for row in rows]
    alike = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        alike[key].append(row)
    groups = []
    for key, row in zip(keys, rows, strict=True):
        members = alike[key]
        if len(members) < fewest or len({each.case for each in members[:fewest]}) < fewest:
            groups.append(Group([row]))
        elif row is members[0]:
            groups.append(Group(sorted(members, key=lambda each: -abs(each.harm))))
    return _cut(groups) if is_large else Grouping(groups, "")


def _same_memory_change(rows: Sequence[Verdict]) -> set[int]:
    """The ids of the rows that show one change in every case's memory, such as a larger import."""
    changes = {
        id(row): (operator_of(row.case), row.treatment - row.control)
        for row in rows
        if row.metric == "host_memory"
        and row.verdict in ("regressed", "improved")
        and row.control
        and row.treatment
    }
    usual = median([size for _, size in changes.values()] or [0])
    same = {
        key: name for key, (name, size) in changes.items() if abs(size - usual) <= _SAME_BYTES * abs(usual)
    }
    return set(same) if len(set(same.values())) >= _MANY_OPERATORS else set()


def case_names(cases: Sequence[str]) -> list[str]:
    """For a list of cases. In a long one, an operator's cases become `conv2d (37 cases)`."""
    if len(cases) <= _SHORT:
        return list(cases)
    operators = by_operator(cases, str)
    names = [own[0] if len(own) == 1 else f"{name} ({len(own)} cases)" for name, own in operators.items()]
    more = sum(map(len, list(operators.values())[_SHORT:]))
    return (
        [*names[:_SHORT], f"and {counted(more, 'more case')}"] if more and len(cases) > LARGE_RUN else names
    )


def _cut(groups: Sequence[Group]) -> Grouping:
    """Keeps the lines with the largest changes, separately for each verdict.

    A signal on a case without arguments, such as a whole model, is always kept.
    """
    lines: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    kept = set()
    for group in sorted(groups, key=lambda each: -abs(each.first.harm)):
        word = group.first.verdict
        lines[word] += 1
        most = _MOST_SIGNAL_LINES if group.first.is_signal else _MOST_OTHER_LINES
        if lines[word] <= most or (group.first.is_signal and group.operator == group.first.case):
            kept.add(id(group))
        else:
            rows[word] += len(group.rows)
    tally = ", ".join(f"{count} {word}" for word, count in rows.items())
    return Grouping([each for each in groups if id(each) in kept], tally and f"Rows not shown: {tally}.")
