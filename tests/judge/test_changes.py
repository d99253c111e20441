import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchhound.judge.changes import Change, change_points, find_changes

NAN, INF = float("nan"), float("inf")


def steps(*levels, noise=0.0, seed=0):
    """A series from (level, length) pairs."""
    flat = np.concatenate([np.full(length, float(level)) for level, length in levels])
    return flat * np.exp(np.random.default_rng(seed).normal(0, noise, len(flat)))


def positions(values):
    return [position for position, _ in change_points(values)]


@pytest.mark.parametrize("before", [4, 5, 10, 60, 300])
@pytest.mark.parametrize("after", [4, 5, 10, 60])
@pytest.mark.parametrize("ratio", [0.5, 1.02, 1000])
def test_a_noise_free_step_is_found(before, after, ratio):
    assert change_points(steps((3, before), (3 * ratio, after))) == [(before, pytest.approx(ratio))]


@pytest.mark.parametrize("length", [7, 8, 12, 40])
def test_a_noise_free_staircase_is_found(length):
    found = change_points(steps(*[(level, length) for level in (1, 2, 3, 6)]))
    assert found == [(length, 2), (2 * length, 1.5), (3 * length, 2)]


def test_a_slowdown_and_its_revert():
    found = change_points(steps((1, 100), (1.1, 50), (1, 100), noise=0.01))
    assert found == [(100, pytest.approx(1.1, rel=0.01)), (150, pytest.approx(1 / 1.1, rel=0.01))]


def test_a_clear_step_is_found_on_its_fourth_point():
    values = steps((1, 30), (1.3, 4), noise=0.01)
    assert positions(values[:-1]) == []
    assert positions(values) == [30]


def test_a_spike_does_not_hide_a_step_in_a_short_series():
    values = steps((1, 20), (1.2, 8), noise=0.01)
    values[5] = 2
    assert positions(values) == [20]


@pytest.mark.parametrize("seed", range(5))
def test_slow_drift_is_found(seed):
    found = change_points(steps((1, 30), noise=0.01, seed=seed) * 1.005 ** np.arange(30))
    assert found
    assert all(ratio > 1.02 for _, ratio in found)


@pytest.mark.parametrize("length", [10, 30, 365])
def test_noise_spikes_and_two_modes_are_not_changes(length):
    rng = np.random.default_rng(1)
    for _ in range(30):
        noise = rng.normal(1, 0.02, length)
        assert change_points(noise) == []
        assert change_points(noise * np.where(rng.random(length) < 0.05, 3, 1)) == []
    assert change_points(rng.choice([1.0, 1.5], 365)) == []


def test_a_short_burst_is_not_a_change():
    assert change_points(steps((1, 100), (2, 4), (1, 100), noise=0.01)) == []


def test_a_shift_under_one_percent_is_ignored():
    assert change_points(steps((1, 100), (1.005, 100))) == []


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 3.7, 1e200])
@pytest.mark.parametrize("offset", [0, -1.05])
def test_the_unit_changes_nothing(unit, offset):
    values = steps((1, 80), (1.04, 60), (1.2, 80), noise=0.02).round(2) + offset
    expected = [(position, pytest.approx(ratio)) for position, ratio in change_points(values)]
    assert len(expected) == 2
    assert change_points(values * unit) == expected


@pytest.mark.parametrize(
    "values",
    [[], [1], [1, 9], [1, 1, 1, 9, 9, 9], *([value] * 50 for value in (0, 2.5, -2.5, NAN, INF, -INF, None))],
)
def test_short_and_constant_series_have_no_changes(values):
    assert change_points(values) == []


@pytest.mark.parametrize("bad", [NAN, INF, -INF, 0, -1])
def test_failed_runs_are_skipped_and_keep_their_positions(bad):
    flat, stepped = steps((1, 100), noise=0.01), steps((1, 50), (2, 50))
    flat[[0, 10, 11, 12, 50, 99]] = stepped[[0, 10, 11, 12, 50, 99]] = bad
    assert change_points(flat) == []
    assert change_points(stepped) == [(51, 2)]


@pytest.mark.parametrize(
    ("before", "after", "ratio"), [(0, 5, None), (5, 0, 0), (-2, 2, None), (-2, -3, 1.5)]
)
def test_levels_at_or_below_zero(before, after, ratio):
    assert change_points(steps((before, 30), (after, 30))) == [(30, ratio)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(), st.integers(1, 12)), min_size=1, max_size=8))
def test_any_floats_give_a_well_formed_answer(levels):
    values = [value for value, length in levels for _ in range(length)]
    for position, ratio in change_points(values):
        assert np.isfinite(values[position])
        assert ratio is None or 0 <= ratio < INF


@pytest.mark.parametrize("index", [np.arange(40) * 7 + 100, pd.date_range("2026-01-01", periods=40).date])
def test_a_table_in_any_order_reports_its_own_indexes(index):
    series = {"b": steps((2, 25), (1, 15)), "flat": steps((1, 40)), "a": steps((1, 10), (3, 30))}
    table = pd.concat(
        pd.DataFrame({"series": name, "index": index, "value": series[name]}) for name in series
    )
    shuffled = table.sample(frac=1, random_state=0)
    assert find_changes(shuffled) == [Change("a", index[10], 3), Change("b", index[25], 0.5)]


def test_repeats_at_one_index_are_one_point():
    table = pd.DataFrame({"series": "a", "index": np.arange(600) // 30, "value": steps((1, 300), (2, 300))})
    table.loc[60:89, "value"] = 9
    table.loc[300, "value"] = INF
    assert find_changes(table.iloc[:180]) == []
    assert find_changes(table.iloc[90:]) == [Change("a", 10, 2)]


def test_an_empty_table_has_no_changes():
    assert find_changes(pd.DataFrame(columns=["series", "index", "value"])) == []
