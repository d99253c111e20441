"""What a changed count does to a case's verdict."""

import datetime as dt
from dataclasses import replace
from itertools import chain

import pytest

from tests.judge.made_up_pairs import POLICY, alternating, measure, rows_of
from torchhound.judge.rows import Row
from torchhound.judge.table import to_rows, to_table, with_newer_columns
from torchhound.records.counts import Count
from torchhound.records.metrics import Limit
from torchhound.records.results import ArmResult, Pair


def counted(pairs, control=100, treatment=101):
    first = next(pairs)
    arms = (
        ArmResult(samples={**arm.samples, "python_calls": (calls,)})
        for arm, calls in ((first.control, control), (first.treatment, treatment))
    )
    return chain([Pair(*arms)], pairs)


@pytest.mark.parametrize(
    ("ratio", "calls", "verdict", "floor"),
    [
        (1.015, 100, "unchanged", 0.02),
        (1.015, 101, "regressed", 0.01),
        (1.0, 500, "unchanged", 0.01),
        (0.9, 500, "improved", 0.01),
    ],
)
def test_a_changed_count_lowers_the_floor_and_is_no_signal_itself(ratio, calls, verdict, floor):
    (row,) = rows_of(measure(counted(alternating(ratio, 0.003), treatment=calls))).values()
    assert (row.verdict, row.floor, row.counts) == (verdict, floor, (Count("python_calls", 100, calls),))


def test_a_changed_count_earns_more_pairs_unless_a_small_change_is_ruled_out():
    def pairs(noise, calls):
        return len(measure(counted(alternating(1, noise), treatment=calls)).pairs)

    assert pairs(0.015, 100) == pairs(0.001, 101) == POLICY.min_pairs
    assert pairs(0.015, 101) == 3 * POLICY.min_pairs


def test_a_floor_that_the_user_set_stays():
    policy = replace(POLICY, limits=(Limit(floor=0.02),))
    row = rows_of(measure(counted(alternating(1.015, 0.003)), policy=policy), policy)["latency"]
    assert (row.verdict, row.floor) == ("unchanged", 0.02)


def test_counts_are_stored_with_the_verdict_and_an_older_table_has_none():
    verdict = rows_of(measure(counted(alternating(1, 0.003))))["latency"]
    row = Row(dt.date(2026, 3, 2), dt.date(2026, 3, 1), "night", verdict)
    assert to_rows(to_table([row])) == [row]
    (older,) = to_rows(with_newer_columns(to_table([row]).drop_columns("counts")))
    assert older.verdict == replace(verdict, counts=())
