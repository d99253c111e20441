"""The charts: ratios of a comparison, a case's pairs, a series over time, and a bisection's search."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from markupsafe import Markup

from torchhound.base.wording import counted
from torchhound.judge.verdicts import Verdict
from torchhound.pages.axes import date_ticks, harm_range, harm_ticks, value_levels, value_range
from torchhound.pages.bisection import Searched
from torchhound.pages.imported_chart import imported_marks
from torchhound.pages.pairs import RawPair
from torchhound.pages.series import History
from torchhound.pages.svg import LINE_HEIGHT, Scale, band, canvas, chart, column, cross, dot, label, line
from torchhound.report.phrases import change, factor, quantity
from torchhound.report.text import plain

MOST_RATIOS = 40

_TONES = {"regressed": "bad", "broken": "bad", "improved": "good", "fixed": "good", "inconclusive": "warn"}
_ROW = 20
_MOST_STEP_LABELS, _MOST_PAIR_LABELS, _MOST_BUILD_TICKS, _LONGEST_LABEL = 3, 10, 150, 18


def ratio_plot(verdicts: Sequence[Verdict]) -> Markup:
    """Each ratio with its interval, worse to the right. Signals and large changes are shown first."""
    measured = [verdict for verdict in verdicts if verdict.ratio and verdict.verdict != "screened"]
    ranked = sorted(
        measured, key=lambda each: (each.verdict == "unchanged", not each.is_signal, -abs(each.harm))
    )
    if not (shown := sorted(ranked[:MOST_RATIOS], key=lambda each: -each.harm)):
        return Markup()
    # The range fits the estimates. A very wide interval is cut off, so that the others stay visible.
    x = Scale(*harm_range(verdict.harm for verdict in shown))
    ticks = harm_ticks(x.low, x.high)
    grid = [line(x(harm), 0, x(harm), "100%", "grid" if harm else "dim") for harm in ticks]

    def row(verdict: Verdict) -> Markup:
        floor, (low, high) = math.log1p(verdict.floor or 0), _harm_interval(verdict)
        tone, words = _TONES.get(verdict.verdict, "dim"), f"{verdict.verdict}, {_change(verdict)}"
        marks = (
            column(x(-floor), x(floor), "floor"),
            *grid,
            line(x(low), "50%", x(high), "50%", f"thick {tone}"),
            dot(x(verdict.harm), "50%", tone, f"{verdict.case}: {words}"),
        )
        return Markup('<span>{0} <span class="dim">· {1}</span></span>{2}').format(
            plain(verdict.case).plain, plain(verdict.metric).plain, canvas(marks, _ROW)
        )

    axis = [label(x(harm), 12, text) for harm, text in ticks.items()]
    axis += [label(0, 12 + LINE_HEIGHT, "← better"), label(100, 12 + LINE_HEIGHT, "worse →")]
    return Markup('<div class="ratios">{}<span></span>{}</div>').format(
        Markup().join(map(row, shown)), canvas(axis, 6 + 2 * LINE_HEIGHT)
    )


def pairs_plot(verdict: Verdict, pairs: Sequence[RawPair]) -> Markup:
    """Each pair's ratio in the order of measuring, over the verdict's estimate and interval."""
    harms = {number: pair.harm for number, pair in enumerate(pairs, 1) if pair.harm is not None}
    if not harms or not verdict.ratio:
        return Markup()
    bottom, tone, (low, high) = 130, _TONES.get(verdict.verdict, "dim"), _harm_interval(verdict)
    x, y = Scale(0.5, len(pairs) + 0.5), Scale(*harm_range([*harms.values(), verdict.harm]), bottom, 8)
    numbered = range(1, len(pairs) + 1, math.ceil(len(pairs) / _MOST_PAIR_LABELS))
    marks = (
        band(0, y(high), 100, y(low), f"shade {tone}"),
        line(0, y(verdict.harm), 100, y(verdict.harm), tone),
        line(0, y(0), 100, y(0), "dim"),
        *(dot(x(number), y(harm), tone, f"Pair {number}: {worse(harm)}") for number, harm in harms.items()),
        *(label(x(number), bottom + 12, str(number)) for number in numbered),
    )
    return chart(marks, bottom + 20, _harm_levels(y))


def history_plot(history: History) -> Markup:
    """The value of each night's build, with change points as dashed lines and incidents as bands."""
    points = [(each, value) for each in history.points if (value := each.row.verdict.treatment) is not None]
    if not points:
        return Markup()
    unit, first, last = (
        points[-1][0].row.verdict.unit,
        history.points[0].row.night,
        history.points[-1].row.night,
    )
    days_imported = [each.points[end].time.date() for each in history.imported for end in (0, -1)]
    first, last = min([first, *days_imported]), max([last, *days_imported])
    values = [value for _, value in points] + [
        one for each in history.imported for one in each.values.values()
    ]
    steps = {each.row.night: each.step for each, _ in points if each.step}
    # Each label has a line of its own above the chart, so that none covers another.
    labelled = sorted(steps, key=lambda night: -abs(math.log(abs(steps[night]))))[:_MOST_STEP_LABELS]
    top = 6 + LINE_HEIGHT * len(labelled)
    bottom, days = top + 170, Scale(first.toordinal() - 0.5, last.toordinal() + 0.5, 1, 99)
    y = Scale(*value_range(values), bottom, top)

    def x(night: dt.date) -> float:
        return days(night.toordinal())

    def marks() -> Iterator[Markup]:
        for incident in history.incidents:
            if incident.end > first and incident.control < last:
                yield band(x(incident.control), top, x(incident.end), bottom, "shade bad")
        for imported in history.imported:
            places = [days(_day_number(point.time)) for point in imported.points]
            yield from imported_marks(imported, places.__getitem__, y, "dim")
        for night, step in steps.items():
            size = change(step, None, None, history.metric)
            yield line(x(night), top, x(night), bottom, "dashed dim", f"From {night}: {size}")
            if night in labelled:
                yield label(x(night), 8 + LINE_HEIGHT * labelled.index(night), size)
        for (one, before), (other, after) in pairwise(points):
            if one.series == other.series:
                yield line(x(one.row.night), y(before), x(other.row.night), y(after), "trend accent")
        for each, value in points:
            night, word = each.row.night, each.row.verdict.verdict
            words = f"{night}: {quantity(value, unit)}" + ("" if history.is_count else f", {word}")
            yield dot(x(night), y(value), _TONES.get(word, "accent"), words, 3.5 if len(points) < 50 else 2.5)
        for each in history.points:
            if (word := each.row.verdict.verdict) in ("broken", "failing"):
                yield cross(x(each.row.night), bottom, "bad", f"{each.row.night}: {word}")
        for number, day in enumerate(date_ticks(first, last)):
            date = f"{day:%b} {day.year if (last - first).days > 366 else day.day}"
            yield label(x(day), bottom + LINE_HEIGHT, date, "if-wide" if number % 3 else "")

    return chart(marks(), bottom + 24, value_levels(y, unit))


def search_plot(searched: Searched) -> Markup:
    """Each tested build against the good one, with a tick for each commit. A band marks the suspects."""
    names, last = searched.names, len(searched.names) - 1
    top = 6 + LINE_HEIGHT * len(searched.suspect_ranges[:_MOST_STEP_LABELS])
    bottom, x = top + 150, Scale(-0.5, last + 0.5)
    levels = {0: 0.0} | {position: searched.level(position) for position in searched.probes}
    if searched.failures:
        y = Scale(min(levels.values()) - 0.08, 1.08, bottom, top)
        axis = {y(share): f"+{share:.0%} failures" if share else "same" for share in (0, 0.5, 1)}
    else:
        y = Scale(*harm_range(levels.values()), bottom, top)
        axis = _harm_levels(y)

    def marks() -> Iterator[Markup]:
        for number, (good, bad) in enumerate(searched.suspect_ranges):
            yield band(x(good + 0.5), top, max(x(bad + 0.5), x(good + 0.5) + 0.3), bottom, "shade bad")
            name = plain(names[bad]).plain if bad - good == 1 else counted(bad - good, searched.noun)
            if number < _MOST_STEP_LABELS:
                short = name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
                yield label(x((good + bad + 1) / 2), 8 + LINE_HEIGHT * number, short, "strong bad")
        if last in levels:  # the size of the whole step
            yield line(0, y(levels[last]), 100, y(levels[last]), "dashed dim")
            yield label(0, y(levels[last]) - 9, f"bad build: {probe_words(searched, last)}")
        for position in range(0, last + 1, math.ceil((last + 1) / _MOST_BUILD_TICKS)):
            yield line(x(position), bottom + 4, x(position), bottom + 12, "dim")
        for position, harms in searched.probes.items():
            yield from (
                dot(x(position), y(harm), "faint dim", radius=2) for harm in harms if not searched.failures
            )
        for position, level in levels.items():
            yield dot(
                x(position), y(level), "accent", f"{names[position]}: {probe_words(searched, position)}"
            )
        for position, reason in searched.untestable.items():
            yield cross(x(position), bottom + 8, "warn", f"{names[position]}: {reason}")

    ends = Markup('<p class="ends"><small>good: {}</small><small>bad: {}</small></p>')
    return chart(marks(), bottom + 16, axis) + ends.format(plain(names[0]).plain, plain(names[-1]).plain)


def worse(harm: float) -> str:
    return f"{factor(math.exp(abs(harm)))}× {'worse' if harm >= 0 else 'better'}"


def probe_words(searched: Searched, position: int) -> str:
    if position not in searched.probes:
        return searched.untestable.get(position, "the good end")
    level = searched.level(position)
    return f"fails in {level:.0%} more runs" if searched.failures else worse(level)


def _harm_levels(y: Scale) -> dict[float, str]:
    return {
        y(harm): f"{text} {'worse' if harm > 0 else 'better'}" if harm else text
        for harm, text in harm_ticks(y.low, y.high).items()
    }


def _harm_interval(verdict: Verdict) -> list[float]:
    """The bounds as log ratios, positive where worse. Without bounds, both are the estimate."""
    bounds = (verdict.low or verdict.ratio, verdict.high or verdict.ratio)
    return sorted(replace(verdict, ratio=bound).harm for bound in bounds)


def _change(verdict: Verdict) -> str:
    return change(verdict.ratio, verdict.low, verdict.high, verdict.metric)


def _day_number(time: dt.datetime) -> float:
    """Noon is at the day's ordinal, where its night is drawn."""
    return time.toordinal() + (time.hour + time.minute / 60 - 12) / 24
